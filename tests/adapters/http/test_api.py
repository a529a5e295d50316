import json
from urllib.parse import quote

import pytest

from biomem import Settings
from biomem.adapters.http import create_app
from tests.conversations import DEMO_QUESTIONS


def get(client, path, **query):
    return client.get(path, params=client.params.merge(query)).raise_for_status().json()


def post(client, path, **body):
    response = client.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
    return response.raise_for_status().json() if response.content else response.raise_for_status().status_code


def test_a_record_is_added_read_updated_and_forgotten(client, own):
    added = post(client, "/v1/records", text="My kayak is red.", name="Ada", at="2025-03-02T09:30", metadata={"n": 1})
    assert (added["at"], added["name"], added["metadata"]) == ("2025-03-02T09:30:00+00:00", "Ada", {"n": 1})
    path = f"/v1/records/{added['id']}"
    assert get(client, path) == added
    changed = client.patch(path, json={"text": "My kayak is blue.", "tags": ["boats"]}).json()
    assert (changed["text"], changed["tags"], changed["metadata"]) == ("My kayak is blue.", ["boats"], {"n": 1})
    assert [version.text for version in own.versions(added["id"])] == ["My kayak is red."]
    client.patch(path, json={"text": "My kayak is [hidden].", "keep_version": False})
    assert own.versions(added["id"]) == []
    assert client.delete(path).status_code == 204
    assert own.count() == 0
    for gone in (client.get(path), client.patch(path, json={}), client.delete(path)):
        assert (gone.status_code, gone.json()["field"]) == (404, "id")


def test_any_id_reaches_its_own_record(client, own):
    ids = ["a", "a\n", "a/", "a/b", "a%2Fb", "a?b#c", "日本"]
    for record_id in ids:
        post(client, "/v1/records", text=f"Text of {record_id!r}", id=record_id)
    for record_id in reversed(ids):
        assert get(client, f"/v1/records/{quote(record_id, safe='')}")["text"] == f"Text of {record_id!r}"
        client.delete(f"/v1/records/{quote(record_id, safe='')}").raise_for_status()
    assert own.count() == 0


def test_text_that_utf8_or_json_cannot_carry_still_comes_back(client, own):
    text = "Half an emoji \ud83d and a NUL \0"
    assert post(client, "/v1/records", text=text, metadata={"\ud83d": 1})["text"] == text
    own.add_messages([{"role": "assistant", "content": "Hm.", "logprob": float("-inf")}])
    odd, halved = json.loads(client.get("/v1/records").text, parse_constant=pytest.fail)["records"]
    assert (odd["message"]["logprob"], halved["metadata"]) == (None, {"\ud83d": 1})


def test_messages_documents_and_notes_are_counted(client, own):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    assert len(post(client, "/v1/messages", messages=messages, session="s")["records"]) == 2
    for text in ("Returns take 30 days.", "Returns take 60 days."):
        post(client, "/v1/documents", text=text, source="policy.md")
    assert post(client, "/v1/notes", text="The door code is 4821.", tags=["home"])["role"] == "note"
    counts = get(client, "/v1/statistics")
    assert [counts[name] for name in ("records", "messages", "documents", "notes", "sessions")] == [4, 2, 1, 1, 1]
    assert [(s["name"], s["messages"]) for s in get(client, "/v1/sessions")["sessions"]] == [("s", 2)]
    assert [r["text"] for r in get(client, "/v1/records", tags="home")["records"]] == ["The door code is 4821."]


def test_pages_neither_repeat_nor_skip_while_others_write(client, own):
    ids = [record.id for record in own.add_messages([{"role": "user", "content": f"Line {i}"} for i in range(7)])]
    page = get(client, "/v1/records", limit=3)
    seen = page["records"]
    assert page["total"] == 7
    while page["cursor"]:
        own.add("A newcomer")
        own.update(ids[0], text=f"Rewritten {len(seen)}")
        own.forget(seen[-1]["id"])
        page = get(client, "/v1/records", limit=3, cursor=page["cursor"])
        seen += page["records"]
    assert [record["id"] for record in seen] == ids[::-1]


def test_a_listing_is_filtered(client, demo):
    found = get(client, "/v1/records", session=["new-year", "training-plan"], role="user", time_range="2025-01-11")
    assert [r["id"] for r in found["records"]] == [r.id for r in demo.history("new-year") if r.role == "user"][::-1]


def test_recall_context_and_facts_are_those_of_python(client, demo):
    question = DEMO_QUESTIONS[1]
    hits = post(client, "/v1/recall", query=question, limit=3, where={"role": "user"})["hits"]
    assert [h["record"]["id"] for h in hits] == [
        h.record.id for h in demo.recall(question, limit=3, where={"role": "user"})
    ]
    context = post(client, "/v1/context", query=question, budget=200, explain=True)
    assert "sesame" in context["text"]
    assert context["text"] == demo.context(question, budget=200).text
    assert context["explanation"]["tokens"] == context["tokens"] <= 200
    assert post(client, "/v1/context", query=question)["explanation"] is None

    def homes(**query):
        return {f["object"] for f in get(client, "/v1/facts", subject="user", **query)["facts"]} & {
            "Leeds",
            "Edinburgh",
        }

    assert (homes(), homes(at="2025-03-01"), homes(superseded=True)) == (
        {"Edinburgh"},
        {"Leeds"},
        {"Leeds", "Edinburgh"},
    )


def test_assemble_stores_what_is_new_unless_it_previews(client, own):
    own.add("My cat is called Miso.", session="earlier")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is my cat called?"}]
    tools = [{"type": "function", "function": {"name": "search", "parameters": {}}}]
    post(client, "/v1/assemble", messages=messages, session="s", advance=False)
    assert own.history("s") == []
    for _ in range(2):
        prompt = post(client, "/v1/assemble", messages=messages, session="s", budget=300, tools=tools)
    assert (prompt["messages"][0], prompt["tools"], prompt["origins"]) == (messages[0], tools, [0, 1])
    assert "Miso" in prompt["messages"][1]["content"]
    assert [record.text for record in own.history("s") if record.role == "user"] == ["What is my cat called?"]
    refusal = client.post("/v1/assemble", json={"messages": messages, "session": "s", "budget": 3}).json()
    assert (refusal["code"], refusal["field"]) == ("budget_too_small", "budget")
    assert post(client, "/v1/assemble", messages=messages, session="s", budget=refusal["needed"])["messages"]


def test_links_and_strengthening_have_their_effect(client, own):
    first, second = own.add("The kayak is red.", at="2025-08-20"), own.remember("Taxes are due in April.")
    assert post(client, "/v1/link", id=first.id, other=second.id, weight=0.7) == 204
    assert [(h["record"]["id"], h["score"]) for h in get(client, "/v1/neighbors", id=second.id)["hits"]] == [
        (first.id, 0.7)
    ]

    def decay():
        return next(c for c in own.context("kayak").explain().candidates if c.id == first.id).signals["decay"]

    before = decay()
    post(client, "/v1/strengthen", id=first.id)
    assert decay() > before
    for other, status in (("absent", 404), (first.id, 422)):
        response = client.post("/v1/link", json={"id": first.id, "other": other})
        assert (response.status_code, response.json()["field"]) == (status, "other")


def test_feedback_moves_a_record(client, own):
    kayak = own.add("The kayak is red.")
    assert post(client, "/v1/feedback", id=kayak.id, useful=False, query="kayak") == 204
    assert own.context("kayak").explain().candidates[0].signals["feedback"] < 0
    for body, refusal in (({"id": "absent", "useful": True}, (404, "id")), ({"id": kayak.id}, (422, "useful"))):
        response = client.post("/v1/feedback", json=body)
        assert (response.status_code, response.json()["field"]) == refusal


def test_each_named_memory_is_apart(open_memory, start):
    store = open_memory(embedder="none")
    shared = store.library("handbook").add_document("Badges are blue.", source="badges")
    client = start(create_app(store.for_user("ada", libraries=["handbook"]), api_key="test-key"))
    places = [{}, {"user": "bo"}, {"user": "Bo"}, {"thread": "bo"}, {"library": "bo"}]
    ids = [client.post("/v1/records", params=p, json={"text": f"Secret of {p}"}).json()["id"] for p in places]
    for place, own_id in zip(places, ids, strict=True):
        assert [i for i in ids if client.get(f"/v1/records/{i}", params=place).is_success] == [own_id]
        assert client.get(f"/v1/records/{shared.id}", params=place).is_success == (not place)
    assert client.delete(f"/v1/records/{shared.id}").status_code == 404
    assert get(client, f"/v1/records/{shared.id}", user="ada")["text"] == "Badges are blue."
    assert get(client, "/v1/users") == {
        "users": ["Bo", "ada", "bo"],
        "threads": ["bo"],
        "libraries": ["bo", "handbook"],
    }


DEEP = json.loads("[" * 150 + "]" * 150)
HELLO = {"role": "user", "content": "Hello"}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("records", {}, "text"),
        ("records", {"text": "  "}, "text"),
        ("records", {"text": 5}, "text"),
        ("records", {"text": "a", "role": "wizard"}, "role"),
        ("records", {"text": "a", "at": "soon"}, "at"),
        ("records", {"text": "a", "at": True}, "at"),
        ("records", {"text": "a", "session": "s" * 513}, "session"),
        ("records", {"text": "a", "metadata": {"importance": 7}}, "metadata"),
        ("records", {"text": "a", "metadata": {"n": float("nan")}}, "metadata"),
        ("records", {"text": "a", "user": "bo"}, "user"),
        ("records", ["a"], "body"),
        ("records?usr=bo", {"text": "a"}, "usr"),
        ("records?user=", {"text": "a"}, "user"),
        ("records?user=a&user=b", {"text": "a"}, "user"),
        ("records?user=a&thread=b", {"text": "a"}, "user"),
        ("messages", {"messages": [HELLO, {"role": "user"}]}, "messages"),
        ("messages", {"messages": [{**HELLO, "extra": DEEP}]}, "messages"),
        ("notes", {"text": "a", "importance": 2}, "importance"),
        ("notes", {"text": "a", "tags": [""]}, "tags"),
        ("documents", {"text": "a"}, "source"),
        ("recall", {"query": "a", "limit": "5"}, "limit"),
        ("recall", {"query": "a", "where": {"role": {"$like": "u"}}}, "where"),
        ("recall", {"query": "a", "time_range": "whenever"}, "time_range"),
        ("recall", {"query": "a", "time_range": ["2025-02-01", "2024-01-01"]}, "time_range"),
        ("context", {"query": "a", "budget": -1}, "budget"),
        ("context", {"query": "a", "budget": 10**30}, "budget"),
        ("context", {"query": "a", "now": 1e300}, "now"),
        ("assemble", {"messages": [HELLO]}, "session"),
        ("assemble", {"messages": [HELLO], "session": "s", "tools": [1]}, "tools"),
        ("records", {"text": "a", "expires": "soon"}, "expires"),
        ("records", {"text": "a", "scope": "shop"}, "scope"),
        ("records?scope=", {"text": "a"}, "scope"),
        ("records?scope=a&scope=b", {"text": "a"}, "scope"),
        ("records?library=a&scope=b", {"text": "a"}, "scope"),
        ("records?access=read", {"text": "a"}, "access"),
        ("context?access=some", {"query": "a"}, "access"),
        ("context?access=none&access=full", {"query": "a"}, "access"),
        ("records/list", {"after": "x"}, "after"),
        ("forget", {}, "where"),
        ("forget", {"where": {"$or": []}}, "where"),
        ("forget_all", {}, "user"),
        ("profile", {"text": "a", "kind": "mood"}, "kind"),
        ("profile", {"text": "..."}, "text"),
        ("records?cursor=x", None, "cursor"),
        ("records?limit=0", None, "limit"),
        ("facts?at=never", None, "at"),
        ("neighbors", None, "id"),
    ],
)
def test_a_bad_request_names_its_field_and_changes_nothing(client, path, body, field):
    before = get(client, "/inspector/revision"), get(client, "/v1/users")
    content = None if body is None else json.dumps(body)
    response = client.request(
        "POST" if content else "GET", f"/v1/{path}", content=content, headers={"Content-Type": "application/json"}
    )
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert (get(client, "/inspector/revision"), get(client, "/v1/users")) == before


@pytest.mark.parametrize(
    ("content", "kind", "status", "field"),
    [
        (b'{"text": ', "application/json", 400, "body"),
        (b'{"text": "\xff"}', "application/json", 400, "body"),
        (b"[" * 100_000, "application/json", 400, "body"),
        (b'{"text": "a"}', "application/x-www-form-urlencoded", 415, "Content-Type"),
    ],
    ids=["cut short", "not UTF-8", "too deep", "not JSON"],
)
def test_an_unreadable_body_is_refused(client, content, kind, status, field):
    response = client.post("/v1/records", content=content, headers={"Content-Type": kind})
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_a_broken_store_never_looks_empty(open_memory, start):
    memory = open_memory(embedder="none", settings=Settings(api_key="test-key"))
    client = start(create_app(memory))
    memory.close()
    response = client.get("/v1/records")
    assert (response.status_code, response.json()["code"]) == (503, "unavailable")
    assert "closed" in response.json()["message"]
