"""Read public memory benchmarks, in their publishers' formats, into one shape."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Message:
    id: str
    session: str
    role: str
    name: str | None
    at: datetime
    text: str


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    category: str
    evidence: tuple[str, ...]
    labelled_sentences: tuple[str, ...] = ()
    all_or_nothing: bool = False


@dataclass(frozen=True)
class Conversation:
    id: str
    messages: list[Message]
    questions: list[Question]
    asked_at: datetime


LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


FORMATS = "LoCoMo, LongMemEval, BEAM, HotpotQA or MADial-Bench"
_MADIAL = re.compile(r"(.*-(zh|en))-(dialogue|memory)\.json")


class DataError(Exception):
    """A path holds no data set that can be read."""


def _json(path: Path) -> Any:
    """A file's JSON, gzipped or not. JSON Lines gives a list."""
    raw = path.read_bytes()
    text = (gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw).decode("utf-8-sig")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def _records(path: Path) -> list[Any]:
    data = _json(path)
    return data if isinstance(data, list) else [data]


def _file(folder: Path, stem: str) -> Path:
    """The JSON file of this name in a folder, or in a subfolder of the same name."""
    for path in sorted([*folder.glob("*.json*"), *(folder / stem).glob("*.json*")]):
        if path.name.split(".json")[0] == stem:
            return path
    raise DataError(f"{folder} lacks {stem}.json. Download it from the data set's publisher.")


def _conversation(
    name: str, messages: list[Message], questions: list[Question], asked_at: datetime | None = None
) -> Conversation:
    """Drop evidence ids that name no message, then questions left without evidence."""
    ids = {m.id for m in messages}
    known = [replace(q, evidence=tuple(dict.fromkeys(e for e in q.evidence if e in ids))) for q in questions]
    asked_at = asked_at or messages[-1].at + timedelta(days=1)
    return Conversation(name, messages, [q for q in known if q.evidence], asked_at)


def _session_start(text: str) -> datetime:
    for form in ("%I:%M %p on %d %B, %Y", "%d.%m.%Y, %H:%M:%S"):
        try:
            return datetime.strptime(text, form).replace(tzinfo=UTC)
        except ValueError:
            continue
    raise ValueError(f"unknown session date: {text!r}")


def dialogue(name: str, data: Any, qa: Any) -> Conversation:
    """LoCoMo and REALTALK: two named people. Unanswerable questions (category 5) are left out."""
    sessions = sorted((k for k in data if re.fullmatch(r"session_\d+", k)), key=lambda k: int(k[8:]))
    messages = []
    for key in sessions:
        start = _session_start(data[f"{key}_date_time"])
        for i, turn in enumerate(data[key]):
            text = turn.get("text") or turn.get("clean_text") or ""
            if turn.get("blip_caption"):
                text += f" [Photo: {turn['blip_caption']}]"
            if text.strip():
                at = start + timedelta(seconds=30 * i)
                messages.append(Message(turn["dia_id"], key, "user", turn["speaker"], at, text.strip()))
    questions = [
        Question(
            q["question"],
            str(q["answer"]),
            LOCOMO_CATEGORIES[q["category"]],
            tuple(re.findall(r"D\d+:\d+", " ".join(map(str, q["evidence"])))),
        )
        for q in qa
        if q["category"] in LOCOMO_CATEGORIES
    ]
    return _conversation(name, messages, questions)


def _flat(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _flat(item)
    elif value is not None:
        yield str(value)


def beam(folder: Path) -> Conversation:
    """BEAM: a user and an assistant. The generator's `->-> 1,2` marks are removed."""
    messages = []
    day = datetime(2024, 1, 1, tzinfo=UTC)
    for batch in _json(_file(folder, "chat")):
        turns = [turn for exchange in batch["turns"] for turn in exchange]
        anchor = next((t["time_anchor"] for t in turns if t.get("time_anchor")), None)
        if anchor:
            day = datetime.strptime(anchor, "%B-%d-%Y").replace(tzinfo=UTC)
        for turn in turns:
            at = max(day, messages[-1].at + timedelta(seconds=30)) if messages else day
            text = re.sub(r"\s*->->.*$", "", turn["content"]).strip()
            if text:
                messages.append(Message(str(turn["id"]), str(batch["batch_number"]), turn["role"], None, at, text))
    answer_fields = ("answer", "ideal_answer", "ideal_summary", "instruction_being_tested", "preference_being_tested")
    questions = [
        Question(
            q["question"],
            " ".join(str(q[f]) for f in answer_fields if f in q),
            category,
            tuple(_flat(q.get("source_chat_ids"))),
        )
        for category, group in _json(_file(folder, "probing_questions")).items()
        for q in group
    ]
    return _conversation(folder.name, messages, questions)


def longmemeval(item: Any) -> Conversation:
    """LongMemEval: one question over its own history, whose sessions are not always in order."""

    def when(text: str) -> datetime:
        return datetime.strptime(re.sub(r" \(\w+\)", "", text), "%Y/%m/%d %H:%M").replace(tzinfo=UTC)

    messages, evidence = [], []
    dated = sorted(zip(map(when, item["haystack_dates"]), item["haystack_sessions"], strict=True), key=lambda p: p[0])
    for s, (start, turns) in enumerate(dated):
        for i, turn in enumerate(turns):
            if turn["content"].strip():
                at = start + timedelta(seconds=i)
                messages.append(Message(f"{s}:{i}", str(s), turn["role"], None, at, turn["content"].strip()))
            if turn.get("has_answer"):
                evidence.append(f"{s}:{i}")
    question = Question(item["question"], str(item["answer"]), item["question_type"], tuple(evidence))
    return _conversation(item["question_id"], messages, [question], max(when(item["question_date"]), messages[-1].at))


def hotpotqa(items: Any) -> Conversation:
    """HotpotQA: every question's paragraphs pooled into one library of documents."""
    day = datetime(2024, 1, 1, tzinfo=UTC)
    pages = {title: parts for item in items for title, parts in item["context"]}
    documents = [
        Message(title, title, "document", title, day, "".join(parts).strip()) for title, parts in pages.items()
    ]
    questions = [
        Question(
            item["question"],
            item["answer"],
            item["type"],
            tuple(title for title, _ in item["supporting_facts"]),
            tuple(pages[title][i] for title, i in item["supporting_facts"] if i < len(pages.get(title, ()))),
        )
        for item in items
    ]
    return _conversation("hotpotqa", documents, questions)


def madial(memories: Any, dialogues: Any, language: str) -> Conversation:
    """MADial-Bench: dated memories, each in its own session. A question is the dialogue before its first test turn."""
    messages = [
        Message(key, key, "user", None, datetime.fromisoformat(memory["time"]).replace(tzinfo=UTC), memory["event"])
        for line in memories
        for key, memory in line.items()
    ]
    questions = []
    for item in dialogues:
        turn = item["test-turn"][0]
        said = [line.strip() for line in item["dialogue"][:turn] if line.strip() != "<BOD>"]
        evidence = tuple(map(str, item["relevant-id"]))
        questions.append(Question("\n".join(said), item["dialogue"][turn].strip(), language, evidence))
    return _conversation(f"madial-{language}", sorted(messages, key=lambda m: m.at), questions)


def plain(name: str, data: Any) -> Conversation:
    """Any set that has been converted to this module's own fields."""

    def when(text: str) -> datetime:
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    messages = [
        Message(m["id"], m["session"], m["role"], m.get("name"), when(m["at"]), m["text"]) for m in data["messages"]
    ]
    questions = [
        Question(
            *(q[key] for key in ("text", "answer", "category")),
            *(tuple(q.get(key, ())) for key in ("evidence", "labelled_sentences")),
            q.get("all_or_nothing", False),
        )
        for q in data["questions"]
    ]
    asked_at = data["questions"][0].get("asked_at")
    return _conversation(name, messages, questions, asked_at and when(asked_at))


def _read_file(path: Path) -> list[Conversation]:
    if named := _MADIAL.match(path.name):
        memories, dialogues = (_records(_file(path.parent, f"{named[1]}-{kind}")) for kind in ("memory", "dialogue"))
        return [madial(memories, dialogues, named[2])]
    items = _records(path)
    if "haystack_sessions" in items[0]:
        return [longmemeval(item) for item in items]
    if "questions" in items[0]:
        return [plain(path.name.split(".")[0], item) for item in items]
    if "supporting_facts" in items[0]:
        return [hotpotqa(items)]
    if "conversation" in items[0]:
        return [dialogue(item["sample_id"], item["conversation"], item["qa"]) for item in items]
    return [dialogue(path.name.split(".")[0], item, item["qa"]) for item in items]


def _read(path: Path) -> list[Conversation]:
    try:
        if not path.is_dir():
            return _read_file(path)
        if any(path.glob("chat.json*")):
            return [beam(path)]
        inside = [p for p in sorted(path.iterdir()) if not p.name.startswith(".") and (p.is_dir() or ".json" in p.name)]
    except OSError as error:
        raise DataError(f"Can't read {path}: {error.strerror or error}. Give a file or folder of {FORMATS}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, zlib.error) as error:
        raise DataError(f"{path} is not a whole file of {FORMATS} ({type(error).__name__}: {error}).") from error
    # MADial's two files for a language are one conversation.
    return [c for p in inside if not ((named := _MADIAL.match(p.name)) and named[3] == "memory") for c in _read(p)]


def load(path: Path) -> list[Conversation]:
    """Every conversation in a file or a folder; the contents tell the format.

    Raises:
        DataError: the path can't be read, or holds no question with evidence.
    """
    conversations = [c for c in _read(path.resolve()) if c.questions]
    if not conversations:
        raise DataError(f"{path} holds no question with labelled evidence. Give a file or folder of {FORMATS}.")
    name, count = Counter(c.id for c in conversations).most_common(1)[0]
    if count > 1:
        raise DataError(f"{path} holds {count} conversations named {name!r}. Give one data set at a time.")
    return conversations
