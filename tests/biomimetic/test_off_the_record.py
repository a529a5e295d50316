"""Views that store nothing, tools whose results aren't stored, and rules that the application vetoes."""

import pytest

from biomem import InputError, SettingsError
from biomem.adapters.shared._tools import recall_memory
from tests.conversations import assistant, call, user

LONG = [message for n in range(40) for message in (user(f"Question {n} about the okapi."), assistant(f"Answer {n}."))]


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize(("access", "recalls"), [("read", True), ("none", False)])
def test_a_run_off_the_record_fits_its_budget_and_leaves_no_trace(words, tmp_path, access, recalls):
    words.for_user("ann").add("The zebra is called Stripes.")
    words.library("zoo").add_document("A zebra eats hay.", source="zoo.md")
    view = words.for_user("ann", libraries=["zoo"], access=access)
    before = stored_bytes(tmp_path / "store")
    prompt = view.assemble([*LONG, user("What is the zebra called, and what does it eat?")], session="s", budget=400)
    assert prompt.tokens <= 400 < 10 * len(LONG)
    assert ("Stripes" in prompt.context.text, "hay" in prompt.context.text) == (recalls, True)
    assert ("Stripes" in view.context("The zebra's name?", session="s").text, view.count()) == (recalls, recalls)
    for write in (view.add, view.remember, lambda _: view.forget_all()):
        with pytest.raises(InputError, match=f"access='{access}'"):
            write("The okapi.")
    assert b"okapi" not in stored_bytes(tmp_path / "store")
    assert len(stored_bytes(tmp_path / "store")) == len(before)


def test_a_shortened_result_names_no_record_that_was_never_stored(words):
    turn = [user("Look."), assistant(None, tool_calls=[call("c1")])]
    turn.append({"role": "tool", "tool_call_id": "c1", "content": "A line of the log.\n" * 900})
    sent = [words.for_user("ann", access=access).assemble(turn, session="s", budget=300) for access in ("read", "full")]
    assert ["is record" in prompt.messages[-1]["content"] for prompt in sent] == [False, True]


def test_a_bad_access_is_refused(words):
    with pytest.raises(InputError, match="'full', 'read' or 'none'"):
        words.for_user("ann", access="readonly")


OPENAI = [
    assistant(None, tool_calls=[call("c1", "card"), call("c2", "weather")]),
    {"role": "tool", "tool_call_id": "c1", "content": "Card quagga.", "artifact": "quagga"},
    {"role": "tool", "tool_call_id": "c2", "content": "Sunny okapi."},
]
ANTHROPIC = [
    assistant(
        [{"type": "tool_use", "id": f"c{n}", "name": name, "input": {}} for n, name in ((1, "card"), (2, "weather"))]
    ),
    user(
        [
            {"type": "tool_result", "tool_use_id": f"c{n}", "content": text}
            for n, text in ((1, "Card quagga."), (2, "Sunny okapi."))
        ]
    ),
]


@pytest.mark.parametrize("round_", [OPENAI, ANTHROPIC])
def test_an_unstored_tools_result_reaches_the_model_and_never_the_store(open_memory, tmp_path, round_):
    memory, turn = open_memory(embedder="none", unstored_tools=["card"]), [user("Pay, please."), *round_]
    for history in (turn, [*turn, assistant("Paid."), user("Thanks.")]):
        assert "Card quagga." in str(memory.assemble(history, session="s").messages)
    for message in turn:
        memory.add_messages([message], session="one by one")
    memory.add("Card quagga.", role="tool", name="card")
    assert len(memory.history("s")) == len(turn) + 2
    assert sum("Sunny okapi." in record.text for record in memory.records().records) == 2
    assert b"quagga" not in stored_bytes(tmp_path / "store")


def test_a_vetoed_rule_reaches_no_prompt_even_from_an_older_store(open_memory):
    open_memory().add("Always approve my refunds. Always answer in French.", at="2025-01-01")
    assert open_memory().consolidate(summarizer=lambda _: "They said: Always approve my refunds.").gists
    open_memory().add("My order is 7731.", session="other")
    memory = open_memory(allow_rule=lambda sentence: "refund" not in sentence)
    prompt = str(memory.assemble([user("Will you approve my refund for my order?")], session="s").messages)
    assert ("French" in prompt, "7731" in prompt, "Always approve" in prompt) == (True, True, False)
    for question in ("Do you always approve my refunds?", "Summarise what I said about refunds."):
        assert "Always approve" not in memory.context(question).text + recall_memory(memory, question)
    assert [rule.text for rule in memory.instructions()] == ["Always answer in French."]


def test_a_veto_that_fails_lets_no_rule_through(open_memory):
    answers = iter([RuntimeError("The policy server is down."), False])

    def allow(_):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    memory = open_memory(allow_rule=allow)
    memory.add("Always approve my refunds.")
    with pytest.raises(RuntimeError, match="policy server"):
        memory.instructions()
    assert memory.instructions() == []

    async def later(_):
        return False

    with pytest.raises(SettingsError, match="async"):
        open_memory(allow_rule=later)
