"""Bad input gets an error that names its cause, and leaves the store as it was."""

import itertools
import re
from pathlib import Path

import pytest

from biomem import BiomemError, BudgetError, InputError, LimitError, Memory, SettingsError
from tests.conversations import assistant, result, user

LOOP = {}
LOOP["again"] = LOOP
GOOD = user("A good message")

MESSAGES = [
    ("Hi", InputError, "Message 1 is a value of type str"),
    ({"content": "Hi"}, InputError, "Message 1 has no role"),
    ({"role": "robot", "content": "Hi"}, InputError, "robot"),
    ({"role": "user"}, InputError, "Message 1 has no content"),
    (user(5), InputError, "type int"),
    (user([{"type": "text"}]), InputError, "without text"),
    (user([{"type": "image", "data": b"\x89PNG"}]), InputError, "base64"),
    (user([{"type": "image", "data": LOOP}]), LimitError, "Message 1"),
    (user("Hi", id=5), InputError, "Message 1: id must be a string"),
    (user("Hi", at="soon"), InputError, "Message 1: at='soon'"),
    (user("Hi", session=""), InputError, "session is empty"),
    (user("Hi", metadata=[1]), InputError, "metadata must be a dict"),
    (user("x" * 5_000_001), LimitError, "5,000,000"),
    (assistant(None, tool_calls=[{"id": "c"}]), InputError, "without an id or a name"),
]

CALLS = [
    (lambda m: m.add(None), InputError, "text must be a string"),
    (lambda m: m.add(b"Hi"), InputError, "not bytes"),
    (lambda m: m.add([GOOD]), InputError, "add_messages"),
    (lambda m: m.add(" \n"), InputError, "text is empty"),
    (lambda m: m.add(m.context("kept").text), InputError, "never stored again"),
    (lambda m: m.add("Hi", role="robot"), InputError, "role='robot'"),
    (lambda m: m.add("Hi", name=0), InputError, "name must be a string"),
    (lambda m: m.add("Hi", session=None), InputError, "session must be a string"),
    (lambda m: m.add("Hi", id=""), InputError, "id is empty"),
    (lambda m: m.add("Hi", id="x" * 513), LimitError, "512"),
    (lambda m: m.add("Hi", at="May 2023"), InputError, "lacks a day"),
    (lambda m: m.add("Hi", at="8 May 2023 10:00 XYZT"), InputError, "XYZT"),
    (lambda m: m.add("Hi", at=1_700_000_000_000), InputError, "Unix seconds"),
    (lambda m: m.add("Hi", at=float("nan")), InputError, "not a time"),
    (lambda m: m.add("Hi", at=True), InputError, "bool"),
    (lambda m: m.add("Hi", metadata={"a": {"b": {1}}}), InputError, "metadata['a']['b']"),
    (lambda m: m.add("Hi", metadata={"a": float("inf")}), InputError, "finite"),
    (lambda m: m.add("Hi", metadata={1: 2}), InputError, "Keys must be strings"),
    (lambda m: m.add("Hi", metadata=LOOP), LimitError, "levels"),
    (lambda m: m.add("Hi", metadata={"importance": "high"}), InputError, "from 0 to 1"),
    (lambda m: m.add_messages(GOOD), InputError, "Put one message in a list"),
    (lambda m: m.add_document("Hi", source=""), InputError, "source is empty"),
    (lambda m: m.add_document("Hi", source="a", title=5), InputError, "title"),
    (lambda m: m.remember("Hi", importance=2), InputError, "importance=2"),
    (lambda m: m.remember("Hi", tags=[1]), InputError, "tags"),
    (lambda m: m.remember("Hi", id="k"), InputError, "belongs to a message"),
    (lambda m: m.set_background("a", 5), InputError, "string"),
    (lambda m: m.set_background([], None), InputError, "name"),
    (lambda m: m.set_background("a", "Hi", kind="poem"), InputError, "poem"),
    (lambda m: m.recall(None), InputError, "query"),
    (lambda m: m.recall("a", limit=-1), InputError, "limit=-1"),
    (lambda m: m.recall("a", context_window=1.5), InputError, "context_window"),
    (lambda m: m.recall("a", where="role = user"), InputError, "where must be a dict"),
    (lambda m: m.recall("a", where={"n": {"gt": 1}}), InputError, "the operator 'gt'"),
    (lambda m: m.recall("a", where={"at": "2024"}), InputError, "time_range="),
    (lambda m: m.recall("a", where={"session": 7}), InputError, "where['session']"),
    (lambda m: m.recall("a", time_range="whenever"), InputError, "whenever"),
    (lambda m: m.recall("a", time_range=("2025-02-01", "2024-01-01")), InputError, "ends before it starts"),
    (lambda m: m.context("a", budget="100"), InputError, "budget='100'"),
    (lambda m: m.context("a", now="soon"), InputError, "now='soon'"),
    (lambda m: m.assemble([], session="s"), InputError, "messages is empty"),
    (lambda m: m.assemble([result("c", "Orphan")], session="s"), InputError, "No message can be sent"),
    (lambda m: m.assemble([GOOD], session=5), InputError, "session"),
    (lambda m: m.assemble([GOOD], session="s", tools=[len]), InputError, "Tool 0"),
    (lambda m: m.assemble([GOOD], session="s", tools={"name": "a"}), InputError, "list of tool schemas"),
    (lambda m: m.assemble([GOOD], session="s", reserve=-1), InputError, "reserve"),
    (lambda m: m.update("missing", text="Hi"), InputError, "'missing'"),
    (lambda m: m.update("k", text="Hi", tags=5), InputError, "tags"),
    (lambda m: m.update("k", text=""), InputError, "empty"),
    (lambda m: m.link("k", "k"), InputError, "itself"),
    (lambda m: m.facts(0), InputError, "subject"),
    (lambda m: m.forget(), InputError, "forget_all"),
    (lambda m: m.forget(where={}), InputError, "forget_all"),
    (lambda m: m.forget(where={"customer": None}), InputError, "None"),
    (lambda m: m.forget(["k"]), InputError, "id must be a string"),
    (lambda m: m.for_user(None), InputError, "user is None"),
    (lambda m: m.for_user("ann", libraries=[m]), InputError, "libraries"),
    (lambda m: m.for_user("ann", timezone="Mars/Base"), SettingsError, "Europe/Oslo"),
]


def check_refused(memory, cases):
    kept, wrong = memory.add("This is kept.", id="k"), []
    for call, kind, cause in cases:
        try:
            call(memory)
        except Exception as error:  # noqa: BLE001
            if not isinstance(error, kind) or cause not in str(error) or len(str(error)) > 500:
                wrong.append((cause, repr(error)))
        else:
            wrong.append((cause, "accepted"))
    assert wrong == []
    assert [hit.record for hit in memory.recall("")] == [kept]


def test_bad_arguments(words):
    check_refused(words, CALLS)


@pytest.mark.parametrize("method", ["add_messages", "assemble"])
def test_one_bad_message_stores_none_of_its_batch(words, method):
    def sending(bad):
        return lambda memory: getattr(memory, method)([GOOD, bad], session="s")

    check_refused(words, [(sending(bad), kind, cause) for bad, kind, cause in MESSAGES])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"path": 5}, "path=5"),
        ({"path": ""}, "path=''"),
        ({"user": ""}, "user is empty"),
        ({"timezone": "Oslo"}, "IANA"),
        ({"timezone": 2}, "IANA"),
        ({"embedder": 5}, "embedder=5"),
        ({"token_counter": "o200k_base"}, "token_counter"),
        ({"clock": 5}, "clock"),
        ({"settings": {"path": "a"}}, "biomem.Settings"),
    ],
)
def test_a_bad_option_creates_no_store(options, cause):
    with pytest.raises(BiomemError, match=re.escape(cause)):
        Memory(**options)
    assert not list(Path().iterdir())


def test_a_path_that_is_a_file():
    Path("notes.txt").write_text("Mine")
    with pytest.raises(BiomemError, match=r"notes\.txt"):
        Memory("notes.txt")
    assert Path("notes.txt").read_text() == "Mine"


def test_a_budget_error_keeps_the_question_and_its_retry_stores_nothing_twice(words):
    messages = [{"role": "system", "content": "Be kind. " * 50}, GOOD]
    with pytest.raises(BudgetError, match=r"needs 1\d\d tokens, but the budget is 100") as caught:
        words.assemble(messages, session="s", budget=100)
    assert words.count() == 1
    assert words.assemble(messages, session="s", budget=caught.value.needed).messages == messages
    assert words.count() == 1


def test_a_huge_number_or_an_endless_generator_is_over_a_limit(words):
    for call in (
        lambda: words.add("x", metadata={"n": 10**5000}),
        lambda: words.recall("x", limit=10**5000),
        lambda: words.add_messages(itertools.repeat({"role": "user", "content": "x"})),
        lambda: words.remember("x", tags=itertools.repeat("tag")),
    ):
        with pytest.raises(LimitError):
            call()
    assert words.count() == 0


def test_metadata_is_measured_in_characters_whatever_their_script(words):
    assert len(words.add("x", metadata={"note": "語" * 900_000}).metadata["note"]) == 900_000
    with pytest.raises(LimitError):
        words.add("x", metadata={"note": "語" * 1_000_001})
