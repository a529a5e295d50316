"""The commands that recall."""

from typing import TYPE_CHECKING, Annotated

import typer

from biomem._errors import InputError
from biomem.adapters.cli import _options as options
from biomem.adapters.cli._options import Common, conditions, core_of, text_of
from biomem.adapters.cli._output import day, fields_of, opening, show, table

if TYPE_CHECKING:
    from biomem import Memory, Record

_EXCERPT_TOKENS = 60


def demo(path: options.Store = None, user: options.AnyUser = None) -> None:
    """Ask questions of a months-long fictional conversation. It uses a store of its own, and needs no key."""
    from rich.console import Console

    from biomem.adapters.cli._demo import run

    run(Console())


def ask(
    common: Common,
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help="Or - to read it from standard input.")],
    budget: options.Budget = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each item is in, shortened or out.")] = False,
    session: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ask as this session's next turn, so that follow-ups work.")
    ] = None,
    where: options.Where = None,
    time_range: options.TimeRange = None,
    libraries: options.Libraries = None,
) -> None:
    """Print the context that a model would get for a question. No LLM is called."""
    with common.opened(libraries=libraries) as memory:
        context = memory.context(
            text_of(question), budget=budget, session=session, where=conditions(where), time_range=time_range
        )
        data, text = fields_of(context), context.text
        if explain:
            explanation = context.explain()
            data["explanation"], text = explanation.to_dict(), f"{text}\n\n{explanation}".lstrip()
        show(common.as_json, data, text, otherwise="" if text else _nothing(memory))


def search(
    common: Common,
    query: Annotated[list[str] | None, typer.Argument(metavar="[QUERY]", help="Without one, the newest.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most records.")] = 10,
    context_window: Annotated[int, typer.Option(min=0, metavar="N", help="Messages before and after each.")] = 0,
    where: options.Where = None,
    time_range: options.TimeRange = None,
    libraries: options.Libraries = None,
) -> None:
    """List the records that match, best first, with their ids."""
    from biomem.prompt._shorten import shorten

    words = text_of(query or [])
    with common.opened(libraries=libraries) as memory:
        hits = memory.recall(
            words, limit=limit, where=conditions(where), time_range=time_range, context_window=context_window
        )
        entries = []
        for hit in hits:
            record, score = hit.record, f"{hit.score:.2f}  " if words else ""
            excerpt = shorten(record.text, _EXCERPT_TOKENS, core_of(memory).count, query=words)
            within = f"  in {opening(record.scope)}" if record.scope else ""
            entries.append(
                f"{score}{day(record.at)}  {speaker(record)}  {record.id}{within}\n    {opening(excerpt, 400)}"
            )
        show(common.as_json, hits, "\n".join(entries), otherwise="" if hits else _nothing(memory))


def get(common: Common, record_id: options.Id, libraries: options.Libraries = None) -> None:
    """Print one record in full."""
    with common.opened(libraries=libraries) as memory:
        if (record := memory.get(record_id)) is None:
            raise InputError(f"This memory has no record with the id {record_id!r}. `biomem search` shows ids.")
    labels = {**fields_of(record), "tags": ", ".join(record.tags), "text": None, "message": None}
    show(common.as_json, record, f"{table((name, value) for name, value in labels.items() if value)}\n\n{record.text}")


def speaker(record: "Record") -> str:
    return opening(record.title or record.source or (f"{record.role} ({record.name})" if record.name else record.role))


def _nothing(memory: "Memory") -> str:
    if memory.count() or core_of(memory).libraries:
        return "Nothing stored bears on this."
    return f"The user {core_of(memory).name!r} has nothing stored. `biomem users` lists those who have."
