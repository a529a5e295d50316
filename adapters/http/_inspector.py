"""The page's own routes. None of them writes, and they may change in any release."""

from __future__ import annotations

from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import Field

from biomem import Memory
from biomem._results import Context, Fact, Prompt
from biomem.adapters.http import _requests as given
from biomem.adapters.http._errors import RESPONSES, RefusedError, blaming
from biomem.adapters.http._replies import Reply
from biomem.adapters.http._users import KEYED, Named, memory_of
from biomem.adapters.shared._core import Core
from biomem.admin._projection import Maps
from biomem.prompt._messages import content_text, message_text, message_tokens
from biomem.prompt._transcript import CLOSING, STANDING_OPENING

router = APIRouter(prefix="/inspector", tags=["inspector"], dependencies=KEYED, responses=RESPONSES)


class Preview(given.Body):
    query: given.Text
    budget: given.Tokens
    session: given.Name | None = None
    whole: bool = Field(False, description="The session's whole next prompt, not just its context.")
    now: given.When | None = None


class MapAsked(given.Body):
    where: given.Where | None = None
    time_range: given.TimeRange | None = None
    limit: int = Field(4000, ge=1, le=20_000)
    include: given.Names = Field([], description="Ids to keep in the sample.")
    again: bool = Field(False, description="Lay the map out anew.")
    wait: bool = Field(True, description="False gets a provisional map until UMAP has been fitted.")


class FactsSought(given.Whose):
    search: str = Field("", max_length=500)
    replaced: bool = Field(False, description="Only the facts that changed.")
    limit: int = Field(100, ge=1, le=100_000)


@router.get("/revision")
def revision(memory: Named) -> Reply:
    """A number that every write to this memory raises, by any process. The page polls it."""
    return Reply({"revision": Core(memory).revision()})


@router.get("/overview")
def overview(memory: Named) -> Reply:
    """What the page needs around every view."""
    return Reply(
        {
            "revision": Core(memory).revision(),
            "whose": {"kind": Core(memory).kind, "name": Core(memory).name},
            "statistics": Core(memory).statistics(),
            "sessions": Core(memory).session_list(),
            "attended": Core(memory).attended_sessions(),
            "budgets": {"context": memory.settings.context_budget, "prompt": memory.settings.prompt_budget},
        }
    )


@router.post("/preview")
def preview(memory: Named, body: Preview) -> Reply:
    """What a question would get, and why."""
    prompt = None
    with blaming("query"):
        if not body.whole:
            context = memory.context(body.query, budget=body.budget, session=body.session, advance=False, now=body.now)
        elif body.session is None:
            raise RefusedError(422, "invalid", "A whole prompt needs a session. Choose one.", field="session")
        else:
            history = [{**r.message, "id": r.id} for r in memory.history(body.session) if r.message]
            messages = [*history, {"role": "user", "content": body.query}]
            prompt = memory.assemble(messages, session=body.session, budget=body.budget, advance=False, now=body.now)
            context = prompt.context
    explanation = context.explain()
    return Reply(
        {
            "text": context.text,
            "messages": prompt and prompt.messages,
            "texts": prompt and [message_text(message) for message in prompt.messages],
            "tokens": (prompt or context).tokens,
            "budget": body.budget,
            "division": _division(memory, context, prompt, body.query),
            "explanation": explanation,
            "records": Core(memory).glimpses([candidate.id for candidate in explanation.candidates]),
        }
    )


def _division(memory: Memory, context: Context, prompt: Prompt | None, query: str) -> dict[str, int]:
    """The tokens by what they were spent on. The parts add up to the whole."""
    count, parts = Core(memory).count, Counter[str]()
    for item in context.items:
        # Counted alone, an item can take a token more than it does in its line.
        parts[item.level.value] += min(count(item.text), context.tokens - parts.total())
    parts["frame"] = context.tokens - parts.total()
    if prompt is not None:
        parts["question"] = min(
            message_tokens({"role": "user", "content": query}, count), prompt.tokens - context.tokens
        )
        for message in prompt.messages:
            text = content_text(message.get("content"))
            if (start := text.find(STANDING_OPENING)) >= 0:
                standing = count(text[start : text.find(CLOSING, start) + len(CLOSING)])
                parts["standing"] += min(standing, prompt.tokens - parts.total())
        parts["recent"] = prompt.tokens - parts.total()
    return dict(+parts)


@router.get("/attention")
def attention(request: Request, asked: Annotated[given.OfSession, Query()]) -> Reply:
    """A session's last turns, and what it has in mind."""
    memory = memory_of(request, asked)
    state = Core(memory).attention(asked.session)
    ids = [*(i for turn in state.turns for i in turn.pressures), *(a.id for a in state.active), *state.open_questions]
    return Reply({"attention": state, "records": Core(memory).glimpses(ids)})


@router.post("/map")
def map_(request: Request, memory: Named, body: MapAsked) -> Reply:
    """A sample of the records, in two dimensions."""
    with blaming("time_range"):
        where = Core(memory).filter(body.where, body.time_range)
    maps: Maps = request.app.state.maps
    return Reply(
        Core(memory).draw(maps, where, limit=body.limit, include=body.include, again=body.again, wait=body.wait)
    )


@router.get("/beliefs")
def beliefs(request: Request, asked: Annotated[FactsSought, Query()]) -> Reply:
    """Each subject's predicates with their values through time, and the standing instructions."""
    memory, words = memory_of(request, asked), asked.search.casefold().split()
    groups: dict[tuple[str, str], list[Fact]] = {}
    for fact in memory.facts(superseded=True):
        groups.setdefault((fact.subject, fact.predicate), []).append(fact)

    def matches(*texts: str) -> bool:
        text = " ".join(texts).replace("_", " ").casefold()
        return all(word in text for word in words)

    def wanted(fact: Fact) -> bool:
        return matches(fact.subject, fact.predicate, fact.object)

    found: list[dict[str, Any]] = []
    for (subject, predicate), values in groups.items():
        changed = not all(fact.current for fact in values)
        # A replaced value means little without what replaced it, so such a group is shown whole.
        kept = (values if any(map(wanted, values)) else []) if changed else list(filter(wanted, values))
        if kept and (changed or not asked.replaced):
            found.append({"subject": subject, "predicate": predicate, "changed": changed, "facts": kept})
    found.sort(key=lambda group: (group["subject"] != "user", group["subject"].casefold(), not group["changed"]))
    shown = found[: asked.limit]
    ids = [fact.records[-1] for group in shown for fact in group["facts"] if fact.records]
    rules = [rule for rule in memory.instructions() if matches(rule.text) and not asked.replaced]
    return Reply(
        {
            "groups": shown,
            "matching": len(found),
            "total": len(groups),
            "instructions": [{"text": r.text, "kind": r.kind, "id": r.record.id, "at": r.record.at} for r in rules],
            "records": Core(memory).glimpses(ids),
        }
    )
