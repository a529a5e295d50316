"""Recalled text must not be misread: whose answer a line is, when it was said, and how a tool's run ended."""

from datetime import timedelta

from tests.conftest import NOW
from tests.conversations import assistant, tool_round, user


def say(memory, *turns):
    for minute, (session, role, text) in enumerate(turns):
        memory.add(text, role=role, session=session, at=NOW - timedelta(days=5, minutes=-minute))


def test_an_answer_stands_under_its_own_question_and_threads_are_marked(memory):
    say(
        memory,
        ("app", "user", "resend the invoice for my subscription"),
        ("app", "assistant", "Shall I send it to your work email?"),
        ("web", "user", "my pro subscription is too expensive"),
        ("web", "assistant", "Do you want me to cancel your Pro subscription?"),
        ("app", "user", "yes please"),
    )
    text = memory.context("did you cancel my subscription like i said? or did i not say yes").text
    assert "work email?\nuser: yes please\n[another conversation]\nuser: my pro subscription" in text


def test_statements_stay_in_time_order_across_threads(words):
    say(words, *((session, "user", f"The kayak is at pier {n}.") for n, session in enumerate("aba")))
    lines = words.context("Where is the kayak?").text.splitlines()
    assert [line[-2] for line in lines if "pier" in line] == ["0", "1", "2"]


def test_a_gap_is_marked_where_a_line_would_pass_for_an_answer(words):
    say(
        words,
        ("s", "assistant", "Shall I cancel the kayak?"),
        ("s", "user", "Never mind that."),
        ("s", "assistant", "Fine."),
        ("s", "user", "Go ahead with the kayak."),
    )
    text = words.context("kayak", where={"id": [r.id for r in words.history("s")[::3]]}).text
    assert "the kayak?\n…\nuser: Go ahead" in text


def test_the_time_of_day_is_shown_only_where_it_matters(words):
    for hours in (7, 1):
        words.add("I took my antibiotic.", at=NOW - timedelta(hours=hours))
    for question in ("What time did I take my antibiotic?", "Can I take my antibiotic now?"):
        text = words.context(question).text
        assert all(part in text for part in ('Wed 12:00"', "user (05:00):", "user (11:00):"))
    assert ":00" not in words.context("Which antibiotic did I take?").text


def test_a_failing_run_is_recalled_with_its_failure_its_call_and_its_id(memory):
    lines = [f"tests/test_mod{i // 10}.py::test_case_{i} PASSED" for i in range(300)]
    lines[143] = "tests/test_billing.py::test_proration FAILED"
    log = "\n".join([*lines, "=== 1 failed, 299 passed in 4.2s ==="])
    memory.add_messages([user("run the suite"), *tool_round("a", log, "bash", cmd="pytest -v"), assistant("It ran.")])
    text = memory.context("are the tests passing?").text
    assert all(part in text for part in ("test_proration FAILED", "1 failed", 'bash {"cmd": "pytest -v"}'))
    assert f"record {memory.history()[2].id}" in text
    assert text.count("PASSED") < 60


def test_a_future_date_does_not_beat_a_later_correction(words):
    for text in ("I live in Paris.", "Always reply in French."):
        words.add(text, at="2062-03-02")
    for text in ("I moved to Oslo.", "From now on, reply in German."):
        words.add(text)
    words.add("I live in Rome.", at="2020-01-01")
    assert [fact.object for fact in words.facts()] == ["Oslo"]
    assert [rule.text for rule in words.instructions()] == ["From now on, reply in German."]
