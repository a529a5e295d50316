"""The hook and the importer of transcripts keep each repository apart, and store no credential."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from biomem import Memory
from tests.credentials import KEY

RULE = "Always use pnpm, never npm."
COMMAND, QUESTION = "Add a dependency for date parsing.", "What is the billing database called?"
FORMAT_1 = Path(__file__).parents[2] / "format_1"


@pytest.fixture
def repository(tmp_path):
    def repository(name):
        (tmp_path / name / ".git").mkdir(parents=True)
        return str(tmp_path / name)

    return repository


def stored(store):
    """Each record's scope, without its hash, and its text."""
    with Memory(store) as memory:
        records = memory.for_user("default", scope="*").records().records
    return [(record.scope and record.scope.split("-")[0], record.text) for record in records]


def transcript(folder, *prompts, session="one", **more):
    events = [
        {"type": "user", "uuid": f"{session}{n}", "parentUuid": f"{session}{n - 1}" if n else None, "cwd": str(folder)}
        | {"sessionId": session, "message": {"role": "user", "content": prompt}, **more}
        for n, prompt in enumerate(prompts)
    ]
    (file := Path(f"{session}.jsonl")).write_text("\n".join(map(json.dumps, events)))
    return file


def test_a_repository_has_its_subfolders_and_worktrees_but_not_its_namesake(hook, repository, tmp_path):
    main, tree = tmp_path / "a" / "shop", tmp_path / "tree"
    (inner := main / "src").mkdir(parents=True)
    git = ["git", "-C", main, "-c", "user.name=a", "-c", "user.email=a@example.test", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["commit", "--allow-empty", "-m", "Start"], ["worktree", "add", tree]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    hook(RULE, cwd=str(main))
    places = [inner, tree, repository("b/shop"), tmp_path]
    assert ["pnpm" in hook(COMMAND, cwd=str(p), session=str(p)) for p in places] == [True, True, False, False]


def test_what_is_said_outside_any_repository_holds_in_all(hook, home, repository):
    (home / ".git").mkdir()
    (notes := home / "notes").mkdir()
    hook(RULE, cwd=str(notes))
    assert "pnpm" in hook(COMMAND, cwd=repository("home/shop"), session="two")
    assert stored(home / ".biomem") == [(None, RULE), ("shop", COMMAND)]


def test_options_name_the_scope_or_turn_it_off(biomem, hook, home, repository):
    shop = repository("shop")
    hook("First.", "--scope", "mine", cwd=shop)
    hook("Second.", "--no-scope", cwd=shop)
    for session, option in (("Third", ["--scope", "mine"]), ("Fourth", ["--no-scope"])):
        biomem("import", transcript(shop, session, session=session), "--path", home / ".biomem", *option)
    assert stored(home / ".biomem") == [("mine", "First."), (None, "Second."), ("mine", "Third"), (None, "Fourth")]
    assert biomem("init", "--no-scope").json["hooks"]["Stop"][0]["hooks"][0]["command"].endswith("hook --no-scope")
    for wrong in (["--scope", ""], ["--scope", "a", "--no-scope"], ["--scope", "a", "--library", "b"]):
        result = biomem("import", "Third.jsonl", *wrong)
        assert (result.status, "scope" in result.err) == (1, True)


def test_a_transcript_goes_to_its_repository_even_if_its_folder_is_gone(biomem, repository, tmp_path):
    transcript(Path(repository("shop"), "deleted"), "A", session="a", gitBranch="main")
    transcript(tmp_path / "gone", "B", session="b", gitBranch="main")
    transcript(tmp_path / "scratch", "C", session="c", gitBranch="")
    transcript(tmp_path, "D", session="d")
    assert "Scopes: gone-" in biomem("import", ".", "--path", tmp_path / "store").out
    assert stored(tmp_path / "store") == [("shop", "A"), ("gone", "B"), (None, "C"), (None, "D")]


@pytest.mark.parametrize(("options", "masks"), [([], "1"), ([], "0"), (["--no-scope"], "0"), (["--scope", "a"], "1")])
def test_a_turn_that_the_hook_stored_anywhere_is_not_imported(
    biomem, hook, home, repository, monkeypatch, options, masks
):
    shop, said = repository("shop"), f"Why is {KEY} refused?"
    with monkeypatch.context() as patch:
        patch.setenv("BIOMEM_MASK_CREDENTIALS", masks)
        hook(said, *options, cwd=shop)
    file = transcript(shop, said, "Try again.", said)
    added = [biomem("import", file, "--path", home / ".biomem", "--json").json["added"] for _ in range(2)]
    assert added == [2, 0]
    assert stored(home / ".biomem")[1:] == [("shop", "Try again."), ("shop", "Why is [masked] refused?")]


def test_no_credential_reaches_the_stores_files(biomem, hook, home):
    hook(f"Why is {KEY} refused?")
    hook(f"{KEY} has expired.", event="Stop")
    file = transcript(home, f"Use {KEY}.", session="two")
    call = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": f"login {KEY}"}}
    events = [{"type": "assistant", "sessionId": "two", "message": {"content": [call]}}]
    events.append({"type": "summary", "summary": f"About {KEY}"})
    file.write_text("\n".join([file.read_text(), *map(json.dumps, events)]))
    assert biomem("import", file, "--tools", "--path", home / ".biomem", "--json").json["added"] == 2
    files = [path for path in (home / ".biomem").rglob("*") if path.is_file()]
    assert not any(KEY[8:].lower().encode() in path.read_bytes().lower() for path in files)
    assert sum("[masked]" in text for _, text in stored(home / ".biomem")) == 4


def test_a_request_to_forget_hides_what_it_names(hook, repository, monkeypatch):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    shop = repository("shop")
    hook("The billing database is called ledger_prod.", cwd=shop)
    assert "ledger_prod" in hook(QUESTION, cwd=shop, session="two")
    assert "ledger_prod" not in hook("Forget what I told you about the billing database.", cwd=shop, session="three")
    assert "ledger_prod" not in hook(QUESTION, cwd=shop, session="four")


def old_store(folder):
    """The store of format 1, as if the hook had stored its conversations."""
    shutil.copytree(FORMAT_1 / "store", folder)
    with closing(sqlite3.connect(folder / "ledger.sqlite3")) as ledger, ledger:
        ledger.execute("UPDATE biomem_records SET session = 'claude-code:' || session")
    return folder


def rules(store):
    with Memory(store, user="nadia") as memory:
        return [rule.text for rule in memory.instructions() if rule.kind == "instruction"]


@pytest.mark.parametrize("source", ["store", "export"])
def test_the_hooks_old_records_only_answer_questions(biomem, hook, repository, tmp_path, monkeypatch, source):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    store, shop = tmp_path / "old", repository("shop")
    options = ["--path", store, "--user", "nadia"]
    if source == "store":
        old_store(store)
    else:
        lines = [json.loads(line) for line in (FORMAT_1 / "export.jsonl").read_text().splitlines()]
        renamed = [
            line | {"session": f"claude-code:{line['session']}"} if line.get("session") else line for line in lines
        ]
        Path("old.jsonl").write_text("\n".join(map(json.dumps, renamed)))
        biomem("import", "old.jsonl", *options)
    assert rules(store) == []
    assert "kilometres" in biomem("search", "distances in kilometres or miles", *options).out
    for command in ("Plan a birthday dinner for my sister.", "Can you suggest a dinner for my sister?"):
        assert hook(command, *options, cwd=shop) == ""
    assert "sister" in hook(command, *options, "--no-scope", cwd=shop, session="outside")
    answer = hook("What is my sister allergic to?", *options, cwd=shop)
    assert ("allergic" in answer, "kilometres" in answer, "profile" in answer) == (True, False, False)


def test_an_old_store_inside_a_repository_keeps_its_rules(repository, monkeypatch):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    assert "Always give me distances in kilometres, never miles." in rules(
        old_store(Path(repository("shop"), ".biomem"))
    )
