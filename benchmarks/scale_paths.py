"""Does the evidence depend on the back end, or on how vectors are searched?

With --servers, the store is also copied to the empty database and the Chroma server that the environment names.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks._command import new_parser, positive, running, table
from benchmarks.corpora import Conversation, load
from benchmarks.scoring import Scorer
from benchmarks.systems import count_tokens
from biomem import Memory, Settings
from biomem.store import _vectors

FOLDER = Path("store")


def ingest(memory: Memory, conversation: Conversation) -> None:
    own = memory.for_user(conversation.id)
    chat = [m for m in conversation.messages if m.role != "document"]
    own.add_messages(
        [{"role": m.role, "name": m.name, "content": m.text, "session": m.session, "at": m.at} for m in chat]
    )
    for m in conversation.messages:
        if m.role == "document":
            own.add_document(m.text, source=m.id, title=m.name, at=m.at)


def measure(memory: Memory, conversations: list[Conversation], budget: int) -> list[object]:
    """The paths that really ran, and the evidence."""
    scores, paths = [], Counter[str]()
    for conversation in conversations:
        own, scorer = memory.for_user(conversation.id), Scorer(conversation)
        for question in conversation.questions:
            context = own.context(question.text, budget=budget, now=conversation.asked_at)
            scores.append(scorer.score(question, context.text)[0] if count_tokens(context.text) <= budget else 0.0)
            paths[context.explain().search] += 1
    return [", ".join(f"{path} ({count})" for path, count in paths.items()), f"{100 * sum(scores) / len(scores):.1f}"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser("scale_paths", __doc__)
    parser.add_argument("--budget", type=positive, default=1000)
    parser.add_argument("--servers", action="store_true")
    args = parser.parse_args(argv)
    outside = Settings()
    servers: dict[str, Any] = {name: getattr(outside, name) for name in ("database_url", "chroma_url", "chroma_token")}
    if args.servers and not (outside.database_url and outside.chroma_url):
        parser.error("--servers needs BIOMEM_DATABASE_URL and BIOMEM_CHROMA_URL")
    runs = [("SQLite", "scan", False), ("SQLite", "scan", True), ("SQLite, embedded Chroma", "chroma", False)]
    runs += [("PostgreSQL", "scan", False), ("PostgreSQL, Chroma server", "chroma", False)] if args.servers else []
    rows = []
    with running(args):
        conversations = load(args.data)[: args.limit]
        with Memory(FOLDER, embedder=args.embedder) as memory:
            for conversation in conversations:
                ingest(memory, conversation)
            if args.servers:
                memory.admin.copy_to(**servers)
        for store, search, sign_bits in runs:
            settings = Settings(search=search, **(servers if store.startswith("PostgreSQL") else {}))
            with (
                mock.patch.object(_vectors, "EXACT_LIMIT", 0) if sign_bits else nullcontext(),
                Memory(FOLDER, embedder=args.embedder, settings=settings) as memory,
            ):
                rows.append([store, *measure(memory, conversations, args.budget)])
    print(table(["Store", "Search (questions)", "Evidence %"], rows))


if __name__ == "__main__":
    main()
