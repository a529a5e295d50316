"""Score a prompt from its text alone: is the labelled evidence in it?

Most data sets label evidence per message. A message may be shortened, so the scorer looks for its
key sentence: the one that shares the most rare words with the gold answer and the question.
Where a data set labels sentences itself (HotpotQA), those are used. A chat message counts only under
its own date line and speaker, since "I went yesterday" answers nothing without them.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict

from benchmarks.corpora import Conversation, Message, Question

MIN_SENTENCE_WORDS = 4


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _stems(text: str) -> set[str]:
    return {w[:5] for w in words(text)}


def sentences(text: str) -> list[str]:
    return [s.strip() for s in re.split(r"(?<=[.!?])\s+|\n+", text) if words(s)]


def _plain(text: str) -> str:
    return f" {' '.join(words(text))} "


def _label(message: Message) -> tuple[str, str] | None:
    return None if message.role == "document" else (f"{message.at:%Y-%m-%d}", message.name or message.role)


class Scorer:
    def __init__(self, conversation: Conversation) -> None:
        self._text = {m.id: m.text for m in conversation.messages}
        self._label = {m.id: _label(m) for m in conversation.messages}
        speakers = "|".join(re.escape(label[1]) for label in set(self._label.values()) if label)
        self._speaker = re.compile(rf"({speakers})(?: \([^)]*\))?:")
        frequency = Counter(s for text in self._text.values() for s in _stems(text))
        self._rarity = {s: math.log(len(self._text) / n) for s, n in frequency.items()}

    def key_sentence(self, question: Question, message_id: str) -> str:
        answer, asked = _stems(question.answer), _stems(question.text)
        text = self._text[message_id]
        # "Yes!" would match anywhere in a prompt, so very short sentences are never the key.
        candidates = [s for s in sentences(text) if len(words(s)) >= MIN_SENTENCE_WORDS] or [text]

        def weight(sentence: str) -> tuple[float, int]:
            shared = sum(self._rarity[s] * (2 * (s in answer) + (s in asked)) for s in sorted(_stems(sentence)))
            return shared, len(sentence)

        return max(candidates, key=weight)

    def _attribute(self, prompt: str) -> dict[tuple[str, str] | None, str]:
        """The prompt's words under each date and speaker, and all of them under None."""
        lines: dict[tuple[str, str] | None, list[str]] = defaultdict(list, {None: [prompt]})
        date = speaker = ""
        for line in prompt.splitlines():
            if found := re.match(r"\[(\d{4}-\d\d-\d\d)[^\]]*\]\s*$", line):
                date = found[1]
            elif found := self._speaker.match(line):
                speaker = found[1]
            lines[date, speaker].append(line)
        return {label: _plain(" ".join(text)) for label, text in lines.items()}

    def score(self, question: Question, prompt: str) -> tuple[float, float]:
        """The share of evidence messages present: by key sentence, and whole."""
        shown = self._attribute(prompt)

        def present(text: str, label: tuple[str, str] | None) -> bool:
            return _plain(text) in shown.get(label, "")

        keys = [present(sentence, None) for sentence in question.labelled_sentences] or [
            present(self.key_sentence(question, e), self._label[e]) for e in question.evidence
        ]
        whole = [present(self._text[e], self._label[e]) for e in question.evidence]
        return float(all(keys)) if question.all_or_nothing else sum(keys) / len(keys), sum(whole) / len(whole)
