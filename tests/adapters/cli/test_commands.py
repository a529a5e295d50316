import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from biomem import Memory, Settings
from biomem.adapters import cli
from tests.servers import postgres  # noqa: F401

BIOMEM = Path(sys.executable).with_name("biomem")
COMMANDS = [command.__name__.strip("_").replace("_", "-") for command in cli._COMMANDS]
CHAT = [
    {"role": "user", "content": "I live in Paris.", "at": "2024-03-02", "session": "spring", "id": "paris"},
    {"role": "user", "content": "My sister is allergic to sesame.", "at": "2024-03-02", "session": "spring"},
    {"role": "user", "content": "We moved to Oslo.", "at": "2024-09-14", "session": "autumn", "metadata": {"n": 3}},
    {"role": "assistant", "content": "Enjoy the fjord!", "at": "2024-09-14", "session": "autumn"},
]


@pytest.fixture
def filled(biomem):
    Path("chat.json").write_text(json.dumps(CHAT))
    result = biomem("import", "chat.json")
    assert "Added 4 records in 2 sessions" in result.out
    assert "Starting a new store" in result.err


def one_line(result, message):
    assert (result.status, result.out) == (1, "")
    assert re.fullmatch(rf"biomem: .*{message}.*\n", result.err), result.err


def test_help_loads_nothing_heavy():
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run([BIOMEM, "--help"], env=env, capture_output=True, text=True, check=True)
    assert all(f"\n  {command} " in result.stdout for command in COMMANDS)
    assert "typer" in result.stderr
    assert not re.search(r"\| +(?:numpy|sqlalchemy|chromadb|onnxruntime|tiktoken|mcp)\b", result.stderr)


def test_every_command_takes_a_path_and_a_user(biomem):
    for command in COMMANDS:
        shown = biomem(command, "--help").out
        assert "--path" in shown
        assert "--user" in shown
        assert ("--json" in shown) == (command not in ("demo", "mcp", "hook", "serve"))


@pytest.mark.parametrize(
    "command",
    [
        *("ask x", "search", "get x", "forget x", "status", "sessions", "facts", "instructions", "users", "check"),
        *("crystallize", "consolidate", "export a", "backup a", "reindex", "purge", "import absent", "remember -"),
    ],
)
def test_a_command_that_adds_nothing_makes_no_store(biomem, command):
    one_line(biomem(*command.split()), "(There is no |empty)")
    assert list(Path().iterdir()) == []


@pytest.mark.usefixtures("filled")
class TestWithAStore:
    def test_a_subfolder_is_told_where_the_store_is(self, biomem, monkeypatch):
        store = Path(".biomem").absolute()
        Path("sub").mkdir()
        monkeypatch.chdir("sub")
        one_line(biomem("status"), f"There is one in {re.escape(str(store))}")
        assert biomem("--path", store, "--user=default", "status", "--json").json["messages"] == 4

    def test_ask_prints_only_the_context(self, biomem):
        result = biomem("ask", "what", "is", "my", "sister", "allergic", "to")
        assert "[2024-03-02 Sat]\n" in result.out
        assert (result.out[:7], result.out[-10:], result.err) == ("<memory", "</memory>\n", "")
        data = biomem("ask", "-", "--explain", "--budget", "60", "--json", stdin="Is my sister allergic?").json
        assert 0 < data["tokens"] <= data["explanation"]["budget"] == 60
        assert data["items"][0]["record"]["at"] == "2024-03-02T00:00:00+00:00"
        assert "score" in biomem("ask", "sesame", "--explain").out

    def test_finding_nothing_is_no_error(self, biomem):
        assert biomem("ask", "Who composed Turandot?") == (0, "", "Nothing stored bears on this.\n")
        assert "'bob' has nothing stored" in biomem("search", "sesame", "--user", "bob").err

    def test_search_and_get(self, biomem):
        assert "2024-03-02  user  paris\n    I live in Paris." in biomem("search", "Paris").out
        for options in (["--where", "n=3"], ["--where", "role=user", "--time-range", "September 2024"]):
            assert [hit["record"]["text"] for hit in biomem("search", *options, "--json").json] == ["We moved to Oslo."]
        assert biomem("get", "paris").out.endswith("\n\nI live in Paris.\n")

    def test_a_terminal_is_sent_no_control_codes(self, biomem, monkeypatch):
        biomem("remember", "The bell \x1b]0;rings\x07.")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert "The bell \ufffd]0;rings\ufffd." in biomem("ask", "bell").out

    def test_remember_and_note(self, biomem):
        biomem("remember", "Always answer in French.", "--tag", "style")
        assert "Always answer in French." in biomem("instructions").out
        biomem("note", "Boil it first.", "--title", "Tea")
        tea = biomem("note", "-", "--title", "tea", "--json", stdin="Never boil it.").json
        kettle = biomem("note", "Kettle\nSee [[Tea]].", "--json").json
        assert (kettle["title"], biomem("status", "--json").json["notes"]) == ("Kettle", 3)
        with Memory() as memory:
            assert [hit.record.text for hit in memory.neighbors(kettle["id"])] == [tea["text"]]

    def test_an_edit_keeps_a_version_and_a_redaction_keeps_none(self, biomem):
        assert "1 earlier version." in biomem("edit", "paris", "My PIN is 4417.").out
        assert biomem("edit", "paris", "-", "--redact", "--json", stdin="My PIN is gone.").json["id"] == "paris"
        with Memory() as memory:
            assert (memory.get("paris").text, memory.versions("paris")) == ("My PIN is gone.", [])
        assert not any(b"4417." in file.read_bytes() for file in Path(".biomem").rglob("*") if file.is_file())

    @pytest.mark.parametrize("command", ["search", "forget --all -y", "init", "mcp", "hook", "import chat.json"])
    @pytest.mark.parametrize("option", ["--user", "--path"])
    def test_an_empty_user_or_path_is_not_the_default(self, biomem, command, option):
        one_line(biomem(*command.split(), option, ""), f"{option}.* empty")

    def test_a_path_wins_over_the_servers_that_the_environment_names(self, biomem, monkeypatch, postgres):  # noqa: F811
        biomem("remember", "Elsewhere.", "--path", "new")
        biomem("copy-to", url := postgres.new_database())
        Path(".env").write_text(f"BIOMEM_DATABASE_URL={url}\n")
        event = json.dumps({"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "Done."})
        assert biomem("forget", "paris", "-y", "--path", ".biomem").status == 0
        assert biomem("remember", "Again.", "--path", "new").status == 0
        assert biomem("hook", "--path", "new", stdin=event).status == 0
        one_line(biomem("remember", "Lost.", "--path", "absent"), "There is no store .* BIOMEM_DATABASE_URL")
        counts = [biomem("check", "--json", *path).json["records"] for path in ([], ["--path=.biomem"], ["--path=new"])]
        assert counts == [4, 3, 3]
        monkeypatch.setenv("BIOMEM_PATH", "new")
        biomem("hook", stdin=event)
        biomem("hook", "--path", "beside-the-env", stdin=event.replace("Done", "Gone"))
        assert biomem("status", "--json").json["records"] == 6
        monkeypatch.setenv("BIOMEM_CHROMA_URL", "https://chroma.invalid")
        assert biomem("config", "--json", "--path", "new").json["chroma_url"] == {"value": None, "origin": "--path"}

    def test_forget_asks_first(self, biomem):
        for answer, advice in (("", "--yes"), ("n\n", "Nothing was changed")):
            result = biomem("forget", "paris", stdin=answer)
            assert (result.status, "I live in Paris." in result.err, advice in result.err) == (1, True, True)
        assert biomem("forget", "paris", "--json", stdin="y\n").json == {"forgotten": 1}
        assert biomem("forget", "--session", "aut", "--yes").out == "Forgot 2 records.\n"
        assert biomem("forget", "--all", "--user", "bob", "-y", "--json").json == {"forgotten": 0}
        assert biomem("forget", "--all", "-y", "--json").json == {"forgotten": 1}

    @pytest.mark.parametrize(
        ("command", "message"),
        [
            ("forget -y", "Say what to forget"),
            ("forget paris --all -y", "Say what to forget"),
            ("forget paris rome -y", "'rome', so nothing was erased"),
            ("forget --session winter -y", "No session matches 'winter'"),
            ("search --where role", "FIELD=VALUE"),
            ("search --time-range someday", "someday"),
            ("search --library hr", "no library named 'hr'"),
            ("ask x --budget 0", "--budget.* See `biomem ask --help`"),
            ("ask x --bugdet 9", "--budget"),
            ("ask", "Missing argument"),
            ("serach", "No such command"),
            ("get rome", "no record"),
            ("facts --at soon", "not a time"),
            ("sessions --title x", "Say which session"),
            ("export out.jsonl --user bob", "'bob' has nothing stored"),
            ("import chat.json --user a --library b", "not both"),
            ("remember x --path chat.json/store", "chat.json"),
            ("backup .biomem", "empty"),
            ("copy-to mysql://me:hunter2@db", "database_url=<hidden>"),
        ],
    )
    def test_an_error_is_one_line_and_changes_nothing(self, biomem, command, message):
        one_line(biomem(*command.split()), message)
        assert biomem("status", "--json").json["records"] == 4

    def test_sessions_are_listed_named_tagged_and_read(self, biomem):
        biomem("sessions", "spr", "--title", "Old flat", "--tag", "home", "--tag", "x")
        biomem("sessions", "old flat", "--untag", "x")
        (listed,) = biomem("sessions", "--tag", "home", "--json").json
        assert (listed["name"], listed["title"], listed["tags"], listed["messages"]) == (
            "spring",
            "Old flat",
            ["home"],
            2,
        )
        assert biomem("sessions").out.splitlines()[2].split() == ["autumn", "2024-09-14", "2024-09-14", "2"]
        assert biomem("sessions", "autumn").out.endswith("[2024-09-14] assistant: Enjoy the fjord!\n")

    def test_facts_now_and_then(self, biomem):
        assert [fact["object"] for fact in biomem("facts", "user", "--json").json] == ["Oslo"]
        assert re.search(r"lives_in +Paris +2024-03-02 +2024-09-14", biomem("facts", "--at", "2024-05-01").out)

    def test_status_shows_basins_and_tension_and_crystallize_notes_them(self, biomem):
        assert "nothing in mind" in biomem("crystallize", "autumn").err
        biomem("ask", "What is my sister allergic to?", "--session", "autumn")
        (mind,) = biomem("status", "--json").json["attention"]
        assert (mind["session"], mind["tension"], mind["basins"][0]["depth"]) == ("autumn", 0.15, 1)
        assert re.search(r"(?s)cache .*tension 0\.15.*sesame", biomem("status").out)
        assert "sesame" in biomem("crystallize", "autumn").out

    def test_consolidate_asks_before_it_erases(self, biomem):
        assert biomem("consolidate", "--dry-run").out.startswith("Would consolidate 2 sessions")
        assert biomem("consolidate", "--delete-originals", stdin="n\n").status == 1
        assert biomem("consolidate", "--json").json["archived"] == 4

    def test_export_goes_to_another_store_and_asks_before_replacing(self, biomem):
        assert biomem("export", "me.jsonl", "--json").json["records"] == 4
        assert biomem("export", "me.jsonl").status == 1
        assert biomem("import", "me.jsonl", "--path", "other", "--user", "me", "--json").json["added"] == 4
        assert biomem("ask", "Oslo", "--path", "other", "--user", "me").out == biomem("ask", "Oslo").out != ""
        assert biomem("export", "pages", "--markdown", "--json").json == {"files": [str(Path("pages/index.md"))]}

    def test_a_library_is_read_only_when_named(self, biomem):
        Path("leave.md").write_text("Parental leave lasts ten months.")
        biomem("import", "leave.md", "--library", "hr")
        assert biomem("users", "--json").json == {"users": ["default"], "libraries": ["hr"]}
        assert biomem("ask", "parental leave").out == ""
        assert "ten months" in biomem("ask", "parental leave", "--library", "hr").out

    def test_a_broken_file_in_a_folder_fails_the_import_after_the_rest(self, biomem):
        Path("torn.json").write_text('[{"role": "user", ')
        result = biomem("import", ".")
        assert (result.status, "Skipped 4 messages: already stored" in result.out) == (1, True)
        assert result.err.startswith("biomem: torn.json, line 1, column 19")

    def test_the_store_is_copied_to_postgres_and_exported_from_there(self, biomem, monkeypatch, postgres):  # noqa: F811
        url, expected = postgres.new_database(), biomem("ask", "Oslo", "--session", "autumn").out
        assert biomem("copy-to", "-", "--json", stdin=f"{url}\n").json["records"] == 4
        monkeypatch.setenv("BIOMEM_DATABASE_URL", url)
        monkeypatch.setenv("BIOMEM_PATH", "unused")
        biomem("export", "me.jsonl")
        assert biomem("import", "me.jsonl", "--user", "again", "--json").json["added"] == 4
        assert biomem("ask", "Oslo", "--user", "again").out == expected != ""

    def test_serve_answers_until_it_is_stopped(self):
        with subprocess.Popen([BIOMEM, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                page = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
                assert "biomem" in httpx.get(page, timeout=60, trust_env=False).text
            finally:
                server.terminate()
        assert server.returncode == 0

    def test_maintenance(self, biomem, monkeypatch):
        assert biomem("backup", "copy", "--json").json["records"] == 4
        assert biomem("purge", "--json").json["bytes_after"] > 0
        monkeypatch.delenv("BIOMEM_EMBEDDER")
        assert biomem("check").out.endswith("No problems.\n")
        one_line(biomem("ask", "Oslo"), "biomem reindex --embedder")
        monkeypatch.setenv("BIOMEM_SEARCH", "scan")
        model = Settings().embedder
        assert biomem("reindex", "--embedder", model).status == 1
        assert biomem("reindex", "--embedder", model, "--yes", "--json").json["embedded"] == 4
        assert "sesame" in biomem("ask", "Which food can't my sibling eat?").out


def test_config_gives_each_origin_and_no_secret(biomem, monkeypatch):
    Path(".env").write_text("MAX_CHUNK_SIZE=7\nBIOMEM_DATABASE_URL=postgresql://me:hunter2@db/x\nBIOMEM_OFLINE=1\n")
    for name in ("BIOMEM_API_KEY", "BIOMEM_CHROMA_TOKEN"):
        monkeypatch.setenv(name, "hunter2" * 5)
    result = biomem("config", "--path", "here", "--json")
    assert result.json.keys() == Settings.model_fields.keys()
    assert result.json["max_chunk_size"] == {"value": 7, "origin": "MAX_CHUNK_SIZE in .env"}
    assert result.json["api_key"] == {"value": "********", "origin": "BIOMEM_API_KEY in the environment"}
    assert (result.json["path"], result.json["offline"]["origin"]) == (
        {"value": "here", "origin": "--path"},
        "default",
    )
    assert re.fullmatch(r"biomem: warning: .*Did you mean BIOMEM_OFFLINE\?\n", result.err)
    assert "hunter2" not in result.out + biomem("config").out


@pytest.mark.parametrize(
    ("extra", "package", "module"), [("serve", "fastapi", "http"), ("mcp", "mcp.server", "agents._mcp")]
)
def test_a_missing_extra_says_what_to_install(biomem, monkeypatch, extra, package, module):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"biomem.adapters.{module}", raising=False)
    monkeypatch.delattr(f"biomem.adapters.{module}", raising=False)
    one_line(biomem(extra), rf"pip install '\.\[{extra}\]'")


def test_it_works_while_an_app_has_the_store_open(open_memory, tmp_path, monkeypatch):
    monkeypatch.delenv("BIOMEM_EMBEDDER")
    app = open_memory(settings=Settings(search="chroma"))
    app.add("My bicycle is green.")
    assert app.context("What colour is my bike?").explain().search == "chroma"
    for arguments in (["remember", "The spare key is under the heron."], ["ask", "What colour is my bike?"]):
        result = subprocess.run([BIOMEM, *arguments, "--path", tmp_path / "store"], capture_output=True, check=True)
    assert b"green" in result.stdout
    assert "heron" in app.context("Where is the spare key?").text


def test_pipes_carry_every_script_whatever_the_code_page():
    def run(*arguments, stdin=b""):
        env = os.environ | {"PYTHONIOENCODING": "cp1252"}
        result = subprocess.run([BIOMEM, *arguments], input=stdin, env=env, capture_output=True, check=False)
        return (result.stdout + result.stderr).decode()

    run("remember", "-", stdin="Мой код 4417, 田中 knows it.".encode())
    assert "Мой код 4417, 田中 knows it." in run("ask", "4417")
    assert "田中" in run("get", "田中")


def test_an_import_that_finds_nothing_fails(biomem):
    Path("pictures").mkdir()
    Path("pictures/cat.png").write_bytes(b"\x89PNG")
    result = biomem("import", "pictures")
    assert (result.status, "Found nothing" in result.err) == (1, True)


def test_commands_read_across_scopes_unless_given_one(biomem):
    biomem("remember", "The gate is green.")
    till = biomem("--scope", "shop", "remember", "The till is green.", "--expires", "30d", "--json").json
    biomem("remember", "The mat is green.", "--scope", "gym")
    assert (till["scope"], till["expires"] > till["at"], biomem("scopes", "--json").json) == (
        "shop",
        True,
        ["gym", "shop"],
    )
    assert [word in biomem("ask", "What is green?").out for word in ("gate", "till", "mat")] == [True] * 3
    assert [word in biomem("search", "green", "--scope", "shop").out for word in ("gate", "till", "mat")] == [
        True,
        True,
        False,
    ]

    assert biomem("hide", till["id"], "--json").json == {"hidden": 1}
    assert ("till" in biomem("search", "green").out, till["id"] in biomem("records", "--hidden").out) == (False, True)
    assert biomem("unhide", till["id"], "--json").json == {"unhidden": 1}
    page = biomem("records", "--limit", 2, "--json").json
    assert "The mat is green." in biomem("records", "--after", page["next"]).out

    assert biomem("forget", "--all", "--scope", "gym", "--yes", "--json").json == {"forgotten": 1}
    assert biomem("forget", till["id"], "--yes", "--json").json == {"forgotten": 1}
    assert [record["text"] for record in biomem("records", "--json").json["records"]] == ["The gate is green."]


@pytest.mark.parametrize(
    ("conditions", "ages"),
    [
        (["age>=15"], [15, 25]),
        (["age>5", "age<25"], [15]),
        (["age!=5", "age!=25"], [15]),
        (['{"$or": [{"age": 5}, {"age": {"$gt": 20}}]}', "role=user"], [5, 25]),
    ],
)
def test_where_takes_comparisons_and_json(biomem, conditions, ages):
    with Memory() as memory:
        for age in (5, 15, 25):
            memory.add(f"A patient of {age}.", metadata={"age": age})
    found = biomem("records", "--json", *(f"--where={condition}" for condition in conditions)).json["records"]
    assert [record["metadata"]["age"] for record in found] == ages
