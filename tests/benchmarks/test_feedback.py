import re
from contextlib import ExitStack

from benchmarks import feedback
from benchmarks.corpora import load
from benchmarks.systems import ingested


def test_every_question_is_asked_once_with_and_without_feedback(locomo, capsys):
    feedback.main([str(locomo), "--arms", "both+query", "--budgets", "200", "--embedder", "none"])
    rows = re.findall(r"^\| (\S+) \| (\d+) \| [\d.]+ \(", capsys.readouterr().out, re.MULTILINE)
    assert rows == [("none", "2"), ("both+query", "2")]


def test_recalled_evidence_is_called_useful(locomo, tmp_path):
    (conversation,) = load(locomo)
    question = conversation.questions[0]
    (tmp_path / "store").mkdir()
    with ExitStack() as stack:
        memory = ingested(conversation, tmp_path / "store", stack)
        feedback.teach(memory, conversation, [question], "useful")
        moved = {c.text for c in memory.context(question.text).explain().candidates if c.signals.get("feedback")}
    assert moved == {message.text for message in conversation.messages if message.id in question.evidence}
