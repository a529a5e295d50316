"""How often does your model answer rightly from each system's prompt? A model grades it against the gold answer.

It makes two requests for each system, budget and question, which your provider may charge for.
The key is read from OPENAI_API_KEY, and a local server may need none.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import product
from statistics import fmean

import httpx

from benchmarks._command import Stores, absolute, data_name, new_parser, positive, running, table
from benchmarks.corpora import Conversation, DataError, Question, load
from benchmarks.scoring import Scorer
from benchmarks.systems import SYSTEMS, count_tokens

ANSWERING = """Today is {today:%Y-%m-%d}. This is what you remember, which may be nothing:

{context}

Answer the question from it, briefly. Give dates as dates. If it doesn't hold the answer, say that you don't know.

Question: {question}"""
GRADING = """Grade an answer against the gold answer. It is correct if it gives what the gold answer gives, in any \
words, or if the gold answer is an instruction or a preference and it follows that. It is wrong if it contradicts the \
gold answer, lacks a part of it, or says that it doesn't know.

Question: {question}
Gold answer: {gold}
Answer to grade: {answer}

Reply with one word: CORRECT or WRONG."""
PAUSES = (1, 4, 16, 60)  # Seconds before each retry.
_PASSING = (408, 429, 500, 502, 503, 504)
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)


class ModelError(Exception):
    """The model's server gave no reply."""


@dataclass(frozen=True)
class Trial:
    """`correct` is None if the grader's reply was neither verdict."""

    system: str
    budget: int
    conversation: str
    category: str
    question: str
    gold: str
    tokens: int
    evidence: float
    answer: str = ""
    verdict: str = ""
    correct: bool | None = False


class Models:
    """The answering and the grading model, on one OpenAI-compatible server."""

    def __init__(self, client: httpx.Client, key: str, answering: str, grading: str) -> None:
        self._client, self._key, self._answering, self._grading = client, key, answering, grading

    def _post(self, body: object) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        for pause in (*PAUSES, None):
            try:
                response = self._client.post("chat/completions", json=body, headers=headers)
            except httpx.RequestError as error:
                fault = f"{type(error).__name__}: {error}"
            else:
                if response.is_success:
                    return response
                # A server may quote the key that it refuses.
                said = response.text.replace(self._key, "<key>") if self._key else response.text
                fault = f"status {response.status_code}: {' '.join(said.split())[:300]}"
                if response.status_code not in _PASSING:
                    break
            if pause is not None:
                print(f"Trying again in {pause} s, after {fault}", file=sys.stderr)
                time.sleep(pause)
        raise ModelError(f"The model's server failed ({fault}). Check --base-url, --model and OPENAI_API_KEY.")

    def _ask(self, model: str, text: str) -> str:
        # No temperature is sent, since reasoning models refuse one.
        response = self._post({"model": model, "messages": [{"role": "user", "content": text}]})
        try:
            return _THINKING.sub("", response.json()["choices"][0]["message"]["content"] or "").strip()
        except (ValueError, LookupError, TypeError) as error:
            raise ModelError("The reply is not a chat completion. Check --base-url: most end in /v1.") from error

    def graded(self, trial: Trial, prompt: str) -> Trial:
        """The grader sees neither the system's name nor its context. A context over its budget is wrong unasked."""
        if trial.tokens > trial.budget or not (answer := self._ask(self._answering, prompt)):
            return trial
        verdict = self._ask(self._grading, GRADING.format(question=trial.question, gold=trial.gold, answer=answer))
        return replace(trial, answer=answer, verdict=verdict, correct=read_verdict(verdict))


def read_verdict(reply: str) -> bool | None:
    """Only an opening word counts, since "not correct" holds the other verdict."""
    found = re.match(r"\W*(correct|wrong|incorrect)\b(?!\s+(?:or|answer)\b)", reply, re.IGNORECASE)
    return found and found[1].lower() == "correct"


def sample(conversations: list[Conversation], size: int | None) -> list[Conversation]:
    """Those questions that have a gold answer, or the same `size` of them in every run."""
    places = [(c.id, q) for c in conversations for q in c.questions if q.answer.strip()]
    if not places:
        raise DataError("No question has a gold answer. Give another data set.")
    chosen: dict[str, list[Question]] = {}
    for i in sorted(random.Random(0).sample(range(len(places)), min(size or len(places), len(places)))):
        chosen.setdefault(places[i][0], []).append(places[i][1])
    return [replace(c, questions=chosen[c.id]) for c in conversations if c.id in chosen]


def prompts(system: str, conversation: Conversation, budgets: list[int], stores: Stores) -> Iterator[tuple[Trial, str]]:
    scorer = Scorer(conversation)
    with ExitStack() as stack:
        answer = SYSTEMS[system](conversation, stores.folder(system, conversation), stack, stores.embedder)
        for question, budget in product(conversation.questions, budgets):
            context = answer(question.text, budget).text
            tokens = count_tokens(context)
            evidence = scorer.score(question, context)[0] if tokens <= budget else 0.0
            yield (
                Trial(
                    system, budget, conversation.id, question.category, question.text, question.answer, tokens, evidence
                ),
                ANSWERING.format(today=conversation.asked_at, context=context, question=question.text),
            )


def report(title: str, trials: list[Trial]) -> str:
    """An answer that the grader gave no verdict on counts as wrong."""
    categories = sorted({t.category for t in trials})

    def correct(group: list[Trial]) -> str:
        return f"{100 * fmean(t.correct is True for t in group):.1f}"

    rows = []
    for system, budget in sorted(dict.fromkeys((t.system, t.budget) for t in trials), key=lambda pair: pair[1]):
        own = [t for t in trials if (t.system, t.budget) == (system, budget)]
        figures = f"{100 * fmean(t.evidence for t in own):.1f}", round(fmean(t.tokens for t in own))
        by_category = (correct([t for t in own if t.category == category]) for category in categories)
        rows.append([system, budget, correct(own), sum(t.correct is None for t in own), *figures, *by_category])
    header = ["System", "Budget", "Correct %", "No verdict", "Evidence %", "Mean tokens"]
    return f"### {title}\n\n{table([*header, *(f'{category} %' for category in categories)], rows)}"


def _address(text: str) -> httpx.URL:
    try:
        if (url := httpx.URL(text)).scheme in ("http", "https") and url.host:
            return url
    except httpx.InvalidURL as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    raise argparse.ArgumentTypeError("give an address such as http://localhost:8000/v1")


def _options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = new_parser("answers", __doc__)
    parser.add_argument(
        "--base-url", type=_address, default=os.environ.get("OPENAI_BASE_URL") or None, help="or set OPENAI_BASE_URL"
    )
    parser.add_argument("--model", default=os.environ.get("OPENAI_MODEL"), help="which answers; or set OPENAI_MODEL")
    parser.add_argument("--grader", metavar="MODEL", help="the model that grades, if it is another")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["biomem", "chroma", "hybrid"])
    parser.add_argument("--budgets", nargs="+", type=positive, default=[1000])
    parser.add_argument("--questions", type=positive, metavar="N", help="only a fixed random sample of N")
    parser.add_argument("--workers", type=positive, default=4, metavar="N", help="requests at a time (4)")
    parser.add_argument("--json", type=absolute, metavar="FILE", help="also write a JSON line for each answer")
    args = parser.parse_args(argv)
    if not args.base_url or not args.model:
        parser.error("give --base-url and --model, or set OPENAI_BASE_URL and OPENAI_MODEL")
    args.key, args.grader = os.environ.get("OPENAI_API_KEY", "").strip(), args.grader or args.model
    if not all("!" <= character <= "~" for character in args.key):
        parser.error("OPENAI_API_KEY won't fit in a header: a key is printable ASCII with no spaces")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args, trials = _options(argv), []
    systems, budgets = list(dict.fromkeys(args.systems)), list(dict.fromkeys(args.budgets))
    with running(args) as stores, ExitStack() as stack:
        conversations = sample(load(args.data)[: args.limit], args.questions)
        asked = sum(len(conversation.questions) for conversation in conversations)
        print(f"Making up to {2 * asked * len(systems) * len(budgets):,} requests", file=sys.stderr)
        # Written as the run goes, so that a failure loses no answer that was graded before it.
        saved = args.json and stack.enter_context(args.json.open("w", encoding="utf-8"))
        client = stack.enter_context(httpx.Client(base_url=args.base_url, timeout=httpx.Timeout(300, connect=10)))
        models, pool = Models(client, args.key, args.model, args.grader), ThreadPoolExecutor(args.workers)
        stack.callback(pool.shutdown, cancel_futures=True)
        try:
            for system, conversation in product(systems, conversations):
                print(f"Asking with {system} about {conversation.id}", file=sys.stderr)
                ready = list(prompts(system, conversation, budgets, stores))
                for trial in pool.map(lambda pair: models.graded(*pair), ready):
                    trials.append(trial)
                    if saved:
                        print(json.dumps(asdict(trial)), file=saved, flush=True)
        except ModelError as error:
            sys.exit(f"error: {error}")
    title = f"{data_name(args.data)}: {asked} questions, answered by {args.model}, graded by {args.grader}"
    print(report(title, trials))


if __name__ == "__main__":
    main()
