"""Fit the ranker's weights on labelled data sets, or measure how they do on conversations that they never saw."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import evidence, training
from benchmarks._command import Stores, absolute, data_name, positive, running, table
from benchmarks.corpora import Conversation, Question, load
from benchmarks.scoring import Scorer, sentences, words
from benchmarks.systems import MODEL, ingested
from benchmarks.training import Example
from biomem.knowledge._beliefs import Beliefs
from biomem.recall import _model
from biomem.recall._query import Query
from biomem.recall._routes import Routes
from biomem.recall._signals import message_signals, unit_signals, units_of
from biomem.recall._tuning import CANDIDATES
from biomem.store._index import MemoryIndex
from biomem.store._view import View
from biomem.text._terms import terms_of

FOLDS = 5
PENALTIES = {"message": 0.02, "sentence": 0.02}


@dataclass
class Examples:
    """For each model, its signals' names and its lists."""

    names: dict[str, list[str]] = field(default_factory=dict)
    lists: dict[str, list[Example]] = field(default_factory=lambda: {"message": [], "sentence": []})

    def add(self, model: str, signals: dict[str, np.ndarray], labels: Any, offset: Any, *origin: Any) -> None:
        self.names[model] = list(signals)
        matrix = np.array(list(signals.values()), np.float32)
        self.lists[model].append(Example(matrix, np.array(labels), offset, *origin))

    def shares(self) -> dict[str, float]:
        """A large set would drown the others, and a small one is noisy, so each counts by the root of its size."""
        sizes = Counter(example.data for example in self.lists["message"])
        return {data: size**0.5 * (0.5 if data.endswith(("-few", "-texted")) else 1) for data, size in sizes.items()}

    def fit(self, keep: Callable[[Example], bool] = lambda _: True) -> dict[str, Any]:
        return {
            model: training.fit(
                list(filter(keep, self.lists[model])), self.names[model], self.shares(), penalty=penalty
            )
            for model, penalty in PENALTIES.items()
        }


def parts(conversations: list[Conversation]) -> Iterator[tuple[int, Conversation]]:
    """Each conversation with its fold. A set that is one pool of documents is divided by question."""
    if len(conversations) > 1:
        yield from ((i % FOLDS, conversation) for i, conversation in enumerate(conversations))
    else:
        for fold in range(min(FOLDS, len(conversations[0].questions))):
            yield fold, replace(conversations[0], questions=conversations[0].questions[fold::FOLDS])


def as_texted(conversation: Conversation) -> Conversation:
    """Each sentence as a message of its own, as people write to each other on a phone."""
    scorer, messages = Scorer(conversation), []
    for message in conversation.messages:
        messages += [replace(message, id=f"{message.id}/{i}", text=s) for i, s in enumerate(sentences(message.text))]
    parts_of = {(message.id.rpartition("/")[0], message.text): message.id for message in messages}
    questions = []
    for question in conversation.questions:
        keys = (parts_of.get((name, scorer.key_sentence(question, name))) for name in question.evidence)
        if found := tuple(key for key in keys if key):
            questions.append(replace(question, evidence=found))
    return replace(conversation, id=f"{conversation.id}-texted", messages=messages, questions=questions)


def collect(examples: Examples, data: str, conversations: list[Conversation], stores: Stores) -> None:
    """Each question over its whole conversation, and over a few of its messages, as a new user's memory would be."""
    random = np.random.default_rng(0)
    for fold, conversation in parts(conversations):
        with ExitStack() as stack:
            view = ingested(conversation, stores.folder("biomem", conversation), stack)._view
            index, scorer = view.read(lambda index: index), Scorer(conversation)
            rows, everything = _rows(index, conversation), index.rows.live & (index.rows.units > 0)
            # A standing instruction is in every prompt, so the ranker needn't learn to find it.
            given = {None, *(rule.row for rule in Beliefs.of(index).rules)}
            for question in conversation.questions:
                query = Query.of(
                    question.text, conversation.asked_at, view.engine.embedder.query, view.engine.intent(question.text)
                )
                needed = {rows[name]: name for name in question.evidence if rows.get(name) not in given}
                few = random.random(index.size) < random.choice([4, 12, 40]) / index.size
                few[list(needed)] = True
                if (few := few & everything).any():
                    _add_messages(examples, view, query, few, needed, f"{_family(data)}-few", str(fold))
                if few.any() and index.timelines:
                    other = _reworded(index, query, needed)
                    _add_messages(examples, view, other, few, needed, f"{_family(data)}-reworded-few", str(fold))
                routes = _add_messages(examples, view, query, everything, needed, data, str(fold))
                for row in needed.keys() & routes.rows.tolist():
                    units, counts = units_of(routes, np.array([row]), np.array([-1]))
                    keys = _key_units(index, row, units, question, scorer.key_sentence(question, needed[row]))
                    of_units = unit_signals(routes, np.array([row]), units, counts)
                    examples.add("sentence", of_units, keys, np.zeros(len(units)), data, str(fold), 1 / len(needed))


def _reworded(index: MemoryIndex, query: Query, needed: dict[int, str]) -> Query:
    """Without the words of its evidence. The sets' questions repeat those far more often than people do."""
    theirs = {term for content in index.contents(list(needed)) for term in terms_of(content.text)}
    return replace(query, sequence=tuple(term for term in query.sequence if term not in theirs))


def _add_messages(
    examples: Examples, view: View, query: Query, allowed: np.ndarray, needed: dict[int, str], data: str, fold: str
) -> Routes:
    index, engine = view.read(lambda index: index), view.engine
    routes = Routes(index, query, allowed, floor=engine.embedder.floor, chroma=None, width=CANDIDATES)
    relevance, surprise = np.clip(routes.near.rows[routes.rows], 0, 1), index.rows.surprise[routes.rows]
    importance = engine.mechanisms.importance(surprise=surprise, relevance=relevance, decay=0)
    labels = np.isin(routes.rows, list(needed))
    reached = labels.sum() / max(len(needed), 1)
    signals = message_signals(routes)[0]
    if data.endswith("-few"):  # A new user's messages are often all in one session, which then tells nothing.
        signals |= dict.fromkeys(("session_best", "opens_session"), np.zeros(len(labels)))
    examples.add("message", signals, labels, np.log(importance), data, fold, reached)
    return routes


def _rows(index: MemoryIndex, conversation: Conversation) -> dict[str, int]:
    """Messages are stored in their order, then the documents."""
    stored = [m for m in conversation.messages if m.role != "document" and m.text]
    stored += [m for m in conversation.messages if m.role == "document"]
    rows = sorted(index.by_id.values(), key=index.rows.seq.item)  # A record that was read again has a later row.
    if len(stored) > len(rows):
        sys.exit(f"error: the store of {conversation.id} lacks messages. Use a new --stores folder.")
    return {message.id: row for row, message in zip(rows, stored, strict=False)}


def _key_units(index: MemoryIndex, row: int, units: np.ndarray, question: Question, key: str) -> list[bool]:
    text = index.contents([row])[0].text
    wanted = [" ".join(words(sentence)) for sentence in question.labelled_sentences or [key]]
    plain = [" ".join(words(text[start:end])) for start, end in index.units.values[units][["start", "end"]].tolist()]
    return [bool(unit) and any(key in unit or (len(unit) > 15 and unit in key) for key in wanted) for unit in plain]


def _measured(weights: dict[str, Any], conversations: list[Conversation], budgets: list[int], stores: Stores) -> Any:
    with mock.patch.object(_model, "fitted", return_value=weights):
        return evidence.trials("biomem", conversations, budgets, stores)[0]


def validate(
    examples: Examples, sets: dict[str, tuple[list[Conversation], Stores]], budgets: list[int], by: str
) -> list[evidence.Row]:
    """Each question is asked through `Memory.context`, with weights fitted without its conversation or its set."""
    held: dict[str, dict[int, list[Any]]] = {data: {budget: [] for budget in budgets} for data in sets}
    for left_out in map(str, range(FOLDS)) if by == "conversation" else {_family(data) for data in sets}:
        print(f"Fitting without {by} {left_out}", file=sys.stderr)
        weights = examples.fit(lambda e, out=left_out: out not in (e.conversation, _family(e.data)))
        for data, (conversations, stores) in sets.items():
            unseen = [part for fold, part in parts(conversations) if left_out in (str(fold), _family(data))]
            for budget, trials in _measured(weights, unseen, budgets, stores).items():
                held[data][budget] += trials
    return [
        {"data": data, "system": "biomem", "held_out": by, **evidence.summary(trials, budget)}
        for data, by_budget in held.items()
        for budget, trials in by_budget.items()
        if trials
    ]


def _family(data: str) -> str:
    """The sizes of one set, such as beam-100k and beam-1m, are left out together."""
    return data.partition("-")[0]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit", description=__doc__)
    parser.add_argument("sets", nargs="+", type=absolute, help="data sets' files or folders")
    parser.add_argument("--stores", type=absolute, metavar="DIR", help="keep ingested stores here and reuse them")
    parser.add_argument("--write", type=absolute, metavar="FILE", help="fit on everything, and write the weights")
    parser.add_argument("--hold-out", nargs="+", choices=("conversation", "set"), default=[])
    parser.add_argument("--budgets", nargs="+", type=positive, default=[1000])
    parser.add_argument("--json", type=absolute, metavar="FILE", help="also write a JSON line for each table row")
    args = parser.parse_args(argv, argparse.Namespace(embedder=MODEL, data=Path("all")))
    if not args.write and not args.hold_out:
        parser.error("give --write FILE, --hold-out, or both")
    examples, sets = Examples(), {}
    with running(args) as stores:
        for path in args.sets:
            name = data_name(path)
            sets[name] = load(path), Stores(stores.root.with_name(name), MODEL)
            conversations, folders = sets[name]
            collect(examples, name, conversations, folders)
            if all(m.name and m.role != "document" for conversation in conversations for m in conversation.messages):
                collect(examples, f"{name}-texted", list(map(as_texted, conversations)), folders)
        if args.write:
            args.write.write_text(json.dumps(examples.fit(), indent=2) + "\n", encoding="utf-8")
        rows = [row for by in args.hold_out for row in validate(examples, sets, args.budgets, by)]
    if args.json:
        args.json.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    if rows:
        columns = ("data", "held_out", "budget", "questions", "evidence", "whole")
        print(
            table(
                ["Set", "Held out", "Budget", "Questions", "Evidence %", "Whole %"],
                ([r[c] for c in columns] for r in rows),
            )
        )


if __name__ == "__main__":
    main()
