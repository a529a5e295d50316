"""The routes under /v1. Each passes its fields to the `Memory` method of the same name."""

from __future__ import annotations

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from biomem import Memory
from biomem._results import Page, ProfileEntry, Record
from biomem.adapters.http import _replies as out
from biomem.adapters.http import _requests as given
from biomem.adapters.http._errors import RESPONSES, RefusedError, blaming
from biomem.adapters.http._replies import Reply
from biomem.adapters.http._users import KEYED, Limited, Named, memory_of
from biomem.adapters.shared._core import Core
from biomem.admin import _statistics
from biomem.prompt._messages import tools_tokens


class _AnyId(PathConvertor):
    """An id may hold slashes and line breaks. Starlette's own `path` would read "a\\n" as the id "a"."""

    regex = "(?s:.+)"


register_url_convertor("biomem_id", _AnyId())
_RECORD = "/records/{id:biomem_id}"
_HEALTH = out.Health("ok", version("biomem"))
_Id = Annotated[given.Name, Path(alias="id")]
_ENTRY = "/profile/{id:biomem_id}"
_EntryId = Annotated[str, Path(alias="id", max_length=1000)]

public = APIRouter(prefix="/v1", tags=["v1"], responses={"4XX": RESPONSES["4XX"]})
router = APIRouter(prefix="/v1", tags=["v1"], dependencies=KEYED, responses=RESPONSES)


def missing(record_id: str, field: str = "id") -> RefusedError:
    advice = f"This memory has no record with the id {record_id!r}. Check the id and the user."
    return RefusedError(404, "not_found", advice, field=field)


def _require(memory: Memory, record_id: str, field: str = "id") -> None:
    """A library's records can be read, but only a memory's own can be changed."""
    if not Core(memory).holds(record_id):
        raise missing(record_id, field)


def _arguments(body: given.Body) -> dict[str, Any]:
    return {name: value for name, value in body if name != "explain"}


@public.get("/health", response_model=out.Health)
async def health() -> Reply:
    """Whether the server is up. It needs no key, and touches no data."""
    return Reply(_HEALTH)  # From the event loop, so that it answers while every worker thread waits for the store.


@router.get("/statistics", response_model=_statistics.Statistics)
def statistics(memory: Named) -> Reply:
    """Counts of what this memory holds."""
    return Reply(Core(memory).statistics())


@router.get("/users", response_model=out.Users)
def users(memory: Named) -> Reply:
    """Every memory in the store."""
    names = Core(memory).names
    return Reply(out.Users(users=names("user"), threads=names("thread"), libraries=names("library")))


@router.get("/sessions", response_model=out.Sessions)
def sessions(memory: Named) -> Reply:
    """This memory's sessions, oldest first."""
    return Reply(out.Sessions(Core(memory).session_list()))


@router.get("/scopes", response_model=out.Scopes)
def scopes(memory: Named) -> Reply:
    """This user's scopes."""
    return Reply(out.Scopes(memory.scopes()))


@router.post("/records", response_model=Record, status_code=201)
def add(memory: Named, body: given.Add) -> Reply:
    """Store a message at the end of a session."""
    with blaming("text"):
        return Reply(memory.add(**_arguments(body)), 201)


@router.post("/messages", response_model=out.Records, status_code=201)
def add_messages(memory: Named, body: given.AddMessages) -> Reply:
    """Store OpenAI-style messages, all or none. Each may carry `at`, `session`, `id`, `metadata` and `expires`."""
    with blaming("messages"):
        return Reply(out.Records(memory.add_messages(**_arguments(body))), 201)


@router.post("/documents", response_model=Record, status_code=201)
def add_document(memory: Named, body: given.AddDocument) -> Reply:
    """Store a document. It replaces the one with the same `source`, and `page` and `start_index` in `metadata`."""
    with blaming("text"):
        return Reply(memory.add_document(**_arguments(body)), 201)


@router.post("/notes", response_model=Record, status_code=201)
def remember(memory: Named, body: given.Remember) -> Reply:
    """Store a note that never decays."""
    with blaming("id" if body.id and memory.get(body.id) else "text"):
        return Reply(memory.remember(**_arguments(body)), 201)


@router.get("/records", response_model=out.RecordPage)
def records(request: Request, asked: Annotated[given.Listing, Query()]) -> Reply:
    """List records, the last stored first. A filter that is repeated allows any of its values."""
    memory = memory_of(request, asked)
    where = {name: values for name in ("id", "session", "role", "type", "tags") if (values := getattr(asked, name))}
    before = None if asked.cursor is None else int(asked.cursor)
    page = Core(memory).page(Core(memory).filter(where, asked.time_range), asked.limit, before, asked.hidden)
    cursor = None if page.before is None else str(page.before)
    return Reply(out.RecordPage(records=page.records, total=page.total, cursor=cursor))


@router.post("/records/list", response_model=Page)
def list_records(memory: Named, body: given.ListRecords) -> Reply:
    """List the records that pass a filter, oldest first. Give a page's `next` as `after`."""
    with blaming("after" if body.after else "time_range"):
        return Reply(memory.records(**_arguments(body)))


@router.get(_RECORD, response_model=Record)
def get(memory: Named, record_id: _Id) -> Reply:
    """A record, in full."""
    if (record := memory.get(record_id)) is None:
        raise missing(record_id)
    return Reply(record)


@router.patch(_RECORD, response_model=Record)
def update(memory: Named, record_id: _Id, body: given.Update) -> Reply:
    """Replace a record's text, metadata, tags or expiry. The old text is kept as a version."""
    _require(memory, record_id)
    with blaming("text"):
        return Reply(memory.update(record_id, **_arguments(body)))


@router.delete(_RECORD, status_code=204)
def forget(memory: Named, record_id: _Id) -> Response:
    """Erase a record, with its versions and all that came of it."""
    with blaming("id"):
        if not memory.forget(record_id):
            raise missing(record_id)
    return Response(status_code=204)


@router.post("/forget", response_model=out.Count)
def forget_matching(memory: Named, body: given.Forget) -> Reply:
    """Erase the records that match all that is given, with their versions and all that came of them."""
    with blaming("where"):
        return Reply(out.Count(memory.forget(**_arguments(body))))


@router.post("/forget_all", response_model=out.Count)
def forget_all(request: Request, whose: Annotated[given.Whose, Query()]) -> Reply:
    """Erase a whole memory, in all of its scopes, or with `scope` only that one. The memory must be named."""
    if not (whose.user or whose.thread or whose.library):
        # A caller that dropped the name by mistake would erase the memory being served.
        raise RefusedError(422, "invalid", "Say whose memory to erase, with ?user=NAME.", field="user")
    return Reply(out.Count(memory_of(request, whose).forget_all()))


@router.post("/hide", response_model=out.Count)
def hide(memory: Named, body: given.OneRecord) -> Reply:
    """Stop a record's recall. It stays stored."""
    _require(memory, body.id)
    with blaming("id"):
        return Reply(out.Count(memory.hide(body.id)))


@router.post("/unhide", response_model=out.Count)
def unhide(memory: Named, body: given.OneRecord) -> Reply:
    """Let a record be recalled again, with all that was hidden with it."""
    _require(memory, body.id)
    with blaming("id"):
        return Reply(out.Count(memory.unhide(body.id)))


@router.post("/recall", response_model=out.Hits)
def recall(memory: Named, body: given.Recall) -> Reply:
    """Search: the records that bear on the query, best first. It changes nothing."""
    with blaming("time_range"):
        return Reply(out.Hits(memory.recall(**_arguments(body))))


@router.post("/context", response_model=out.Context)
def context(memory: Limited, body: given.AskContext) -> Reply:
    """The best text for the query within a budget. With a session, its attention moves on a turn."""
    with blaming("time_range"):
        return Reply(out.Context.of(memory.context(**_arguments(body)), explain=body.explain))


@router.post("/assemble", response_model=out.Prompt)
def assemble(memory: Limited, body: given.Assemble) -> Reply:
    """Store what is new in a conversation, and write its next prompt within a budget."""
    with blaming("tools"):
        tools_tokens(body.tools, Core(memory).count)
    with blaming("messages"):
        prompt = memory.assemble(**_arguments(body))
    return Reply(
        out.Prompt(
            messages=prompt.messages,
            tools=[dict(tool) for tool in prompt.tools],
            tokens=prompt.tokens,
            origins=prompt.origins,
            context=out.Context.of(prompt.context, explain=body.explain),
        )
    )


@router.get("/neighbors", response_model=out.Hits)
def neighbors(request: Request, asked: Annotated[given.OfRecord, Query()]) -> Reply:
    """The records joined to one by links, reply order or likeness. Each join's weight is the score."""
    memory = memory_of(request, asked)
    _require(memory, asked.id)
    with blaming("id"):
        return Reply(out.Hits(memory.neighbors(asked.id)))


@router.post("/link", status_code=204)
def link(memory: Named, body: given.Link) -> Response:
    """Join two records, so that recalling either brings up the other."""
    _require(memory, body.id)
    _require(memory, body.other, "other")
    with blaming("other"):
        memory.link(**_arguments(body))
    return Response(status_code=204)


@router.post("/strengthen", status_code=204)
def strengthen(memory: Named, body: given.OneRecord) -> Response:
    """Count a use of a record, which slows its decay."""
    _require(memory, body.id)
    with blaming("id"):
        memory.strengthen(body.id)
    return Response(status_code=204)


@router.post("/feedback", status_code=204)
def feedback(memory: Named, body: given.Feedback) -> Response:
    """Say that a recalled record was useful or wrong, which moves it up or down for this user."""
    if memory.get(body.id) is None:
        raise missing(body.id)
    with blaming("id"):
        memory.feedback(**_arguments(body))
    return Response(status_code=204)


@router.get("/facts", response_model=out.Facts)
def facts(request: Request, asked: Annotated[given.FactsAsked, Query()]) -> Reply:
    """What is true now, or was `at` a time. `superseded` adds what was replaced."""
    return Reply(out.Facts(memory_of(request, asked).facts(asked.subject, at=asked.at, superseded=asked.superseded)))


@router.get("/profile", response_model=out.Profile)
def profile(request: Request, asked: Annotated[given.OfSpeaker, Query()]) -> Reply:
    """What lasts about the user, oldest first."""
    return Reply(out.Profile(memory_of(request, asked).profile(asked.speaker)))


@router.post("/profile", response_model=ProfileEntry, status_code=201)
def add_to_profile(memory: Named, body: given.AddToProfile) -> Reply:
    """Give the profile a sentence that the application knows to be true."""
    with blaming("text"):
        return Reply(memory.add_to_profile(**_arguments(body)), 201)


@router.patch(_ENTRY, response_model=ProfileEntry)
def update_profile(memory: Named, entry_id: _EntryId, body: given.UpdateProfile) -> Reply:
    """Pin, unpin or reword an entry."""
    _require_entry(memory, entry_id)
    with blaming("text"):
        return Reply(memory.update_profile(entry_id, **_arguments(body)))


@router.delete(_ENTRY, status_code=204)
def remove_from_profile(memory: Named, entry_id: _EntryId) -> Response:
    """Stop adding an entry to prompts unasked. Its message can still be recalled."""
    _require_entry(memory, entry_id)
    with blaming("id"):
        memory.remove_from_profile(entry_id)
    return Response(status_code=204)


def _require_entry(memory: Memory, entry_id: str) -> None:
    if not any(entry.id == entry_id for entry in memory.profile()):
        advice = f"The profile has no entry with the id {entry_id!r}. It may have been superseded: list them again."
        raise RefusedError(404, "not_found", advice, field="id")
