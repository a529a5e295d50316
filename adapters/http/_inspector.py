"""The page's own routes. They may change in any release."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import Field

from biomem import Memory
from biomem._results import Context, Prompt
from biomem.adapters.http import _api
from biomem.adapters.http import _requests as given
from biomem.adapters.http._errors import RESPONSES, RefusedError, blaming
from biomem.adapters.http._replies import Reply
from biomem.adapters.http._users import KEYED, Named, in_scope, memory_of
from biomem.adapters.shared._core import Core
from biomem.admin._projection import Maps
from biomem.admin._sources import Value
from biomem.prompt._messages import SYSTEM_ROLES, content_text, message_text, message_tokens, tools_tokens
from biomem.prompt._transcript import CLOSING, STANDING_OPENING

router = APIRouter(prefix="/inspector", tags=["inspector"], dependencies=KEYED, responses=RESPONSES)


class Preview(given.Body):
    query: given.Text
    budget: given.Tokens | None = Field(None, description="For a whole prompt, the default is the app's last.")
    session: given.Name | None = None
    whole: bool = Field(False, description="The session's whole next prompt, not just its context.")
    now: given.When | None = None
    words: str = Field("", max_length=500, description="`matching` lists the candidates that have them all.")


class RecordSought(given.OfRecord):
    within: given.Name | None = Field(None, description='Its scope, or "*" for none. Scopes may use the same ids.')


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
    core = Core(memory)
    sessions = core.session_list()
    attended = {scope: set(Core(in_scope(memory, scope)).attended_sessions()) for scope in {s.scope for s in sessions}}
    return Reply(
        {
            "revision": core.revision(),
            "whose": {"kind": core.kind, "name": core.name},
            "scope": core.scope,
            "scopes": memory.scopes(),
            "statistics": core.statistics(),
            "hidden": core.page(core.filter(None, None), 1, None, True).total,
            "sessions": [{**asdict(s), "attended": s.name in attended[s.scope]} for s in sessions],
            "budgets": {"context": memory.settings.context_budget, "prompt": memory.settings.prompt_budget},
        }
    )


@router.get("/record")
def record(request: Request, asked: Annotated[RecordSought, Query()]) -> Reply:
    """A record as it is stored. Its id isn't in the path, where a browser would take ".." for a step up."""
    memory = memory_of(request, asked)
    if (found := (in_scope(memory, asked.within) if asked.within else memory).get(asked.id)) is None:
        raise _api.missing(asked.id)
    holder = in_scope(memory, found.scope)
    own = Core(holder).holds(asked.id)
    links = (memory if memory.get(asked.id) == found else holder).neighbors(asked.id) if own else []
    return Reply({"record": found, "own": own, "versions": holder.versions(asked.id), "links": links})


@router.patch("/record")
def correct(request: Request, asked: Annotated[given.OfRecord, Query()], body: given.Update) -> Reply:
    """As `PATCH /v1/records/{id}`."""
    return _api.update(memory_of(request, asked), asked.id, body)


@router.post("/preview")
def preview(memory: Named, body: Preview) -> Reply:
    """What a question would get, and why."""
    with blaming("query"):
        if body.whole:
            prompt, budget, fixed = _next_prompt(memory, body)
            context = prompt.context
        else:
            prompt, budget, fixed = None, memory.settings.context_budget if body.budget is None else body.budget, 0
            context = memory.context(body.query, budget=budget, session=body.session, advance=False, now=body.now)
    explanation, words = context.explain(), body.words.lower().split()
    records = dict(Core(memory).glimpses([candidate.id for candidate in explanation.candidates], words))
    return Reply(
        {
            "text": context.text,
            "messages": prompt and prompt.messages,
            "texts": prompt and [message_text(message) for message in prompt.messages],
            "tokens": (prompt or context).tokens + fixed,
            "budget": budget,
            "division": {**_division(memory, context, prompt, body.query), "fixed": fixed},
            "explanation": explanation,
            "records": list(records.items()),
            "matching": [
                candidate.id
                for candidate in explanation.candidates
                if all(word in candidate.text.lower() for word in words)
                or (candidate.id in records and records[candidate.id].found)
            ],
        }
    )


def _next_prompt(memory: Memory, body: Preview) -> tuple[Prompt, int, int]:
    """The prompt, its budget, and the tokens that it leaves for the app's system message, tools and reserve."""
    if body.session is None:
        raise RefusedError(422, "invalid", "A whole prompt needs a session. Choose one.", field="session")
    budget, fixed, had_tools = Core(memory).attention(body.session).limits or (memory.settings.prompt_budget, 0, 0)
    budget = budget if body.budget is None else body.budget
    stored = (r for r in memory.history(body.session) if not (fixed and r.role in SYSTEM_ROLES))
    messages = [*({**r.message, "id": r.id} for r in stored if r.message), {"role": "user", "content": body.query}]
    # A prompt with tools leaves room for their results, so one stands in for the app's.
    tools = [{"name": "t"}] if had_tools else []
    stand_in = tools_tokens(tools, Core(memory).count)
    reserve = max(fixed - stand_in, 0)
    prompt = memory.assemble(
        messages, session=body.session, budget=budget, tools=tools, reserve=reserve, advance=False, now=body.now
    )
    return replace(prompt, tokens=prompt.tokens - stand_in), budget, reserve + stand_in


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
    core, chosen = Core(memory), body.where or {}
    with blaming("time_range"):
        where = core.filter(chosen, body.time_range)
    # A type's count is what choosing it would show, so the choice of types doesn't narrow it.
    counted = {
        column: core.filter({field: value for field, value in chosen.items() if field != column}, body.time_range)
        for column in ("type", "role")
    }
    maps: Maps = request.app.state.maps
    options = {"limit": body.limit, "include": body.include, "again": body.again, "wait": body.wait}
    return Reply(core.draw(maps, where, counted=counted, **options))


@router.get("/beliefs")
def beliefs(request: Request, asked: Annotated[FactsSought, Query()]) -> Reply:
    """Each subject's predicates with their values through time, and the standing instructions."""
    memory, words = memory_of(request, asked), asked.search.casefold().split()
    facts, rules = Core(memory).sources()
    groups: dict[tuple[str, str], list[Value]] = {}
    for fact in sorted(facts, key=lambda fact: fact.predicate):
        groups.setdefault((fact.subject, fact.predicate), []).append(fact)

    def matches(*texts: str) -> bool:
        text = " ".join(texts).replace("_", " ").casefold()
        return all(word in text for word in words)

    def wanted(fact: Value) -> bool:
        return matches(fact.subject, fact.predicate, fact.object)

    found: list[dict[str, Any]] = []
    for (subject, predicate), values in groups.items():
        changed = not all(fact.current for fact in values)
        # A replaced value means little without what replaced it, so such a group is shown whole.
        kept = (values if any(map(wanted, values)) else []) if changed else list(filter(wanted, values))
        if kept and (changed or not asked.replaced):
            found.append({"subject": subject, "predicate": predicate, "changed": changed, "facts": kept})
    found.sort(key=lambda group: (group["subject"] != "user", group["subject"].casefold(), not group["changed"]))
    rules = [
        rule
        for rule in rules
        if matches(rule.said.text, rule.ended_by.text if rule.ended_by else "")
        and (rule.ended_by or not asked.replaced)
    ]
    return Reply({"groups": found[: asked.limit], "matching": len(found), "total": len(groups), "instructions": rules})
