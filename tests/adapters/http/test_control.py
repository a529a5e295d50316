"""Scopes, access, expiry, filters, hiding and the profile, under /v1."""

from urllib.parse import quote

import pytest

from biomem.adapters.http import create_app
from tests.adapters.http.test_api import get, post


def send(client, path, body=None, **query):
    return client.post(path, params=client.params.merge(query), json=body).raise_for_status().json()


def texts(found):
    return sorted(record["text"] for record in found["records"])


def test_a_scope_is_apart_and_erasing_a_user_covers_all(client, own):
    send(client, "/v1/records", {"text": "Outside"})
    shop, _ = (send(client, "/v1/records", {"text": scope.title()}, scope=scope) for scope in ("shop", "blog"))
    assert (shop["scope"], get(client, "/v1/scopes")) == ("shop", {"scopes": ["blog", "shop"]})
    for query, seen in (
        ({}, ["Outside"]),
        ({"scope": "shop"}, ["Outside", "Shop"]),
        ({"scope": "*"}, ["Blog", "Outside", "Shop"]),
    ):
        assert (
            texts(get(client, "/v1/records", **query)) == texts(send(client, "/v1/records/list", {}, **query)) == seen
        )
        counts, drawn = get(client, "/v1/statistics", **query), send(client, "/inspector/map", {}, **query)
        assert counts["records"] == len(drawn["id"]) == len(seen)
        found = client.patch(f"/v1/records/{shop['id']}", params=client.params.merge(query), json={"tags": ["a"]})
        assert found.status_code == (200 if "Shop" in seen else 404)
    listed = get(client, "/v1/sessions", scope="*")["sessions"]
    assert {(session["scope"], session["messages"]) for session in listed} == {(None, 1), ("shop", 1), ("blog", 1)}
    assert send(client, "/v1/forget_all", scope="blog") == {"count": 1}
    assert send(client, "/v1/forget_all") == {"count": 2}
    assert get(client, "/v1/records", scope="*")["records"] == []


def test_a_memory_served_across_its_scopes_answers_outside_any_by_default(open_memory, start):
    store = open_memory(embedder="none")
    store.for_user("ada", scope="shop").add("Shop")
    client = start(create_app(store.for_user("ada", scope="*"), api_key="test-key"))
    assert (texts(get(client, "/v1/records")), texts(get(client, "/v1/records", scope="*"))) == ([], ["Shop"])


@pytest.mark.parametrize(("access", "recalls"), [("read", True), ("none", False)])
def test_off_the_record_stores_nothing(client, own, access, recalls):
    own.add("My cat is called Miso.", session="earlier")
    before, question = get(client, "/inspector/revision"), "What is my cat called?"
    context = send(client, "/v1/context", {"query": question, "session": "s"}, access=access)
    body = {"messages": [{"role": "user", "content": question}], "session": "s"}
    prompt = send(client, "/v1/assemble", body, access=access)
    assert ("Miso" in context["text"], "Miso" in prompt["messages"][-1]["content"]) == (recalls, recalls)
    assert get(client, "/inspector/revision") == before


def test_every_write_takes_an_expiry(client, own):
    expires = "2031-01-01T00:00:00+00:00"
    post(client, "/v1/messages", messages=[{"role": "user", "content": "One"}], expires=expires)
    post(client, "/v1/messages", messages=[{"role": "user", "content": "Two", "expires": expires}])
    post(client, "/v1/records", text="Three", expires=expires)
    post(client, "/v1/documents", text="Four", source="four", expires=expires)
    note = post(client, "/v1/notes", text="Five", expires=expires)
    assert [record["expires"] for record in get(client, "/v1/records")["records"]] == [expires] * 5
    assert client.patch(f"/v1/records/{note['id']}", json={"expires": "never"}).json()["expires"] is None


def test_filters_take_operators_and_a_listing_comes_in_pages(client, own):
    for n in range(6):
        own.add(f"Parcel {n}", metadata={"n": n})
    where = {"$or": [{"n": {"$gte": 4}}, {"n": {"$in": [0]}}]}
    first = post(client, "/v1/records/list", where=where, limit=2)
    last = post(client, "/v1/records/list", where=where, limit=2, after=first["next"])
    assert (texts(first), texts(last), last["next"]) == (["Parcel 0", "Parcel 4"], ["Parcel 5"], None)
    hits = post(client, "/v1/recall", query="parcel", where=where)["hits"]
    items = post(client, "/v1/context", query="Which parcels?", where=where)["items"]
    assert {each["record"]["metadata"]["n"] for each in [*hits, *items]} == {0, 4, 5}
    assert post(client, "/v1/forget", where=where) == {"count": 3}
    assert texts(get(client, "/v1/records")) == ["Parcel 1", "Parcel 2", "Parcel 3"]


def test_a_record_is_hidden_listed_and_unhidden(client, own):
    record, _ = own.add("My kayak is red.", session="a"), own.add("Taxes are due.", session="b")
    assert post(client, "/v1/hide", id=record.id) == {"count": 1}
    assert "red" not in post(client, "/v1/context", query="What colour is my kayak?")["text"]
    assert get(client, f"/v1/records/{record.id}")["hidden"]
    for hidden, seen in ((True, [record.text]), (False, ["Taxes are due."])):
        assert texts(get(client, "/v1/records", hidden=hidden)) == seen
        assert texts(post(client, "/v1/records/list", hidden=hidden)) == seen
    assert post(client, "/v1/unhide", id=record.id) == {"count": 1}
    assert "red" in post(client, "/v1/context", query="What colour is my kayak?")["text"]
    assert {client.post(f"/v1/{verb}", json={"id": "absent"}).status_code for verb in ("hide", "unhide")} == {404}


def test_the_profile_is_added_to_reworded_and_removed_from(client, own):
    added = post(client, "/v1/profile", text="I use a wheelchair.", kind="need", speaker="Ada")
    entry = client.patch(
        f"/v1/profile/{quote(added['id'])}", json={"text": "I walk with a cane.", "pinned": True}
    ).json()
    assert (entry["text"], entry["kind"], entry["pinned"]) == ("I walk with a cane.", "need", True)
    assert [get(client, "/v1/profile", speaker=name)["entries"] for name in ("Ada", "Bo")] == [[entry], []]
    assert [client.delete(f"/v1/profile/{quote(entry['id'])}").status_code for _ in range(2)] == [204, 404]
    assert own.profile() == []


def test_a_served_scope_and_access_hold_unless_a_request_names_another(open_memory, start):
    store = open_memory(embedder="none")
    for scope in ("shop", "blog"):
        store.for_user("ada", scope=scope).add(scope)
    client = start(create_app(store.for_user("ada", scope="shop", access="read"), api_key="test-key"))
    assert texts(get(client, "/v1/records")) == texts(get(client, "/v1/records", scope="*")) == ["shop"]
    assert texts(get(client, "/v1/records", user="ada", scope="*")) == ["blog", "shop"]
    for query in ({}, {"user": "ada"}):
        assert client.post("/v1/records", params=query, json={"text": "More"}).status_code == 422


def test_an_id_that_scopes_share_erases_one_record(client, own):
    for query in ({}, {"scope": "shop"}):
        send(client, "/v1/records", {"text": f"In {query.get('scope')}", "id": "1"}, **query)
    refusal = client.delete("/v1/records/1", params=client.params.merge({"scope": "*"}))
    assert (refusal.status_code, "Choose a scope" in refusal.json()["message"]) == (422, True)
    client.delete("/v1/records/1", params=client.params.merge({"scope": "shop"})).raise_for_status()
    assert texts(get(client, "/v1/records", scope="*")) == ["In None"]
