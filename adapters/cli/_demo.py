"""`biomem demo`: what reaches a model when it is asked about a months-long, fictional conversation."""

from __future__ import annotations

import re
import tempfile
from datetime import UTC, datetime, timedelta
from importlib import resources
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from biomem import Item, Memory, Settings
from biomem.prompt._messages import message_tokens
from biomem.text._tokens import load_counter

NOW = datetime(2025, 9, 6, 10, tzinfo=UTC)
BUDGET = 200
QUESTIONS = {
    "Give me a recipe for satay noodles.": "What matters arrives unasked",
    "What's the code for the bike shed?": "A correction comes with what it corrects",
    "Where were we?": "A new conversation picks up the last",
    "The boiler pressure is low, how do I refill it?": "A manual's steps stay whole",
    "Which running shoes did you recommend?": "Months later, it is still there",
    "Who composed the opera Turandot?": "And nothing is sent in vain",
}
_LEVEL_STYLES = {"FULL": "green", "CHUNKS": "cyan", "SUMMARY": "yellow"}
_SESSION = re.compile(r"^=== (\S+) (\S+)\n", re.MULTILINE)
_SPEAKER = re.compile(r"^(user|assistant|call|tool): ", re.MULTILINE)


def _text(name: str) -> str:
    return resources.files(__package__).joinpath(f"_demo_{name}.txt").read_text(encoding="utf-8")


def messages(part: str = "conversation") -> list[dict[str, Any]]:
    """The sample conversation as OpenAI-style messages, each with its `session` and `at`."""
    sessions = _SESSION.split(_text(part))[1:]
    result: list[dict[str, Any]] = []
    for start, session, body in zip(sessions[::3], sessions[1::3], sessions[2::3], strict=True):
        turns = _SPEAKER.split(body)[1:]
        for turn, (speaker, text) in enumerate(zip(turns[::2], turns[1::2], strict=True)):
            at = datetime.fromisoformat(start).replace(tzinfo=UTC) + timedelta(minutes=turn)
            result.append({**_message(speaker, text.strip(), len(result)), "session": session, "at": at})
    return result


def _message(speaker: str, text: str, position: int) -> dict[str, Any]:
    if speaker == "call":
        name, _, arguments = text.partition(" ")
        call = {"id": f"call_{position}", "type": "function", "function": {"name": name, "arguments": arguments}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if speaker == "tool":
        return {"role": "tool", "content": text, "tool_call_id": f"call_{position - 1}"}
    return {"role": speaker, "content": text}


def run(console: Console) -> None:
    """Load the conversation into a temporary store, and show the context that each question gets."""
    history = [*messages(), *messages("september")]
    settings = _settings()
    console.print(
        Text.assemble(
            ("biomem demo\n", "bold"),
            f"This conversation is fictional: {len(history)} messages in {len({m['session'] for m in history})} "
            f"sessions, from {history[0]['at']:%B} to {history[-1]['at']:%B %Y}, and a boiler's manual. "
            f"Each question is asked on {NOW:%Y-%m-%d} with a budget of {BUDGET} tokens. No LLM is called.\n"
            "FULL is a whole message, CHUNKS its parts that bear on the question, and SUMMARY one sentence.",
        )
    )
    with (
        tempfile.TemporaryDirectory(prefix="biomem-demo-") as folder,
        Memory(path=folder, clock=lambda: NOW, settings=settings) as memory,
    ):
        with console.status("Storing it. The first run downloads the embedding model."):
            memory.add_messages(history)
            memory.add_document(_text("manual"), source="boiler.md", at=history[-1]["at"])
        count = load_counter(settings.encoding, offline=settings.offline)
        full = sum(message_tokens(message, count) for message in history)
        standing = {rule.record.id: rule.text for rule in memory.instructions() if rule.kind == "instruction"}
        for text in standing.values():
            console.print(Text.assemble("\n", ("In every context, a standing instruction", "bold"), f"\n  {text}"))
        for question, point in QUESTIONS.items():
            context = memory.context(question, budget=BUDGET)
            console.print(Text.assemble((f"\n{point}\n", "dim"), (question, "bold")))
            _show(console, [item for item in context.items if item.record.id not in standing])
            console.print(Text(f"  {context.tokens:,} tokens, against {full:,} for the full history", "bold magenta"))


def _settings() -> Settings:
    """The defaults, so that no store or server of the user's is touched. Only their choice of models is kept."""
    defaults = {name: field.get_default(call_default_factory=True) for name, field in Settings.model_fields.items()}
    return Settings(**{k: v for k, v in defaults.items() if k not in ("embedder", "encoding", "offline")})


def _show(console: Console, items: list[Item]) -> None:
    """In time order, as the prompt has them."""
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for _ in ("date", "speaker", "level"):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for item in sorted(items, key=lambda item: item.record.at or NOW):
        level = Text(item.level.name, style=_LEVEL_STYLES[item.level.name])
        text = Text(item.text.replace("\n\n", "\n"))
        table.add_row(Text(f"{item.record.at:%Y-%m-%d}", style="dim"), Text(item.record.role), level, text)
    console.print(table if items else Text("  Nothing stored bears on this, so nothing is recalled.", style="italic"))
