"""A scope sees its own records and its user's unscoped ones, and nothing else."""

import random
import re
from datetime import timedelta

import pytest

from biomem import InputError
from tests.conftest import NOW
from tests.conversations import assistant, user


@pytest.fixture
def views(words):
    return [words.for_user("ann", scope=scope) for scope in (None, "shop", "gym", "*")]


def texts(records):
    return [record.text for record in records]


def test_a_rule_holds_in_its_scope_and_an_unscoped_one_in_all(memory):
    outside, shop, gym = (memory.for_user("ann", scope=scope) for scope in (None, "shop", "gym"))
    outside.add("I'm allergic to peanuts.")
    shop.add("Always answer in French.")
    prompts = [str(view.assemble([user("Suggest a snack.")], session="s").messages) for view in (outside, shop, gym)]
    assert [("peanuts" in prompt, "French" in prompt) for prompt in prompts] == [
        (True, False),
        (True, True),
        (True, False),
    ]


def test_a_scope_supersedes_an_unscoped_statement_only_for_itself(memory):
    outside, shop = memory.for_user("ann"), memory.for_user("ann", scope="shop")
    outside.add("I live in Porto.", at="2025-01-01")
    outside.add("Always answer in French.", at="2025-01-02")
    shop.add("I moved to Lisbon last week.", at="2025-03-01")
    shop.add("Stop answering in French.", at="2025-03-02")
    assert "user (superseded): I live in Porto." in shop.context("Where do I live?").text
    assert ([fact.object for fact in shop.facts()], shop.instructions()) == (["Lisbon"], [])
    assert ([fact.object for fact in outside.facts()], len(outside.instructions())) == (["Porto"], 1)


def test_scopes_may_use_the_same_ids_sessions_and_sources(views):
    outside, shop, gym, every = views
    for view, word in ((outside, "home"), (shop, "till"), (gym, "mat")):
        view.add(f"Message of the {word}.", id="1")
        view.add_document(f"Manual of the {word}.", source="manual.md")
    assert texts(shop.history()) == ["Message of the till."]
    assert (shop.get("1").scope, outside.get("1").scope) == ("shop", None)
    assert [view.count() for view in views] == [2, 4, 4, 6]
    assert {hit.record.text for hit in shop.recall("", where={"session": "default"})} == {
        "Message of the home.",
        "Message of the till.",
    }
    # A neighbour is the message before it in its own scope's session.
    assert texts(hit.record for hit in shop.recall("till", where={"role": "user"}, context_window=2)) == [
        "Message of the till."
    ]
    with pytest.raises(InputError, match="Choose a scope"):
        every.update("1", text="Which one?")


def test_a_scope_can_edit_by_id_what_it_recalls_but_a_filter_erases_only_its_own(views):
    outside, shop, gym, _ = views
    first, second, other = outside.add("The gate code."), outside.add("The door code."), gym.add("The locker.")
    shop.add("The till code.")
    assert shop.update(first.id, text="The new gate code.").scope is None
    assert (len(shop.versions(first.id)), shop.forget(second.id), shop.forget(other.id)) == (1, 1, 0)
    assert shop.forget(where={"role": "user"}) == 1
    assert texts(gym.records().records) == ["The new gate code.", "The locker."]


def test_erasing_a_user_covers_every_scope_and_erasing_a_scope_only_that(words, views):
    outside, shop, gym, every = views
    for view in (outside, shop, gym, words.for_user("bob", scope="shop")):
        view.add("Hello there.")
    assert (words.users(), outside.scopes()) == (["ann", "bob"], ["gym", "shop"])
    assert (gym.forget_all(), every.count(), outside.scopes()) == (1, 2, ["shop"])
    assert (outside.forget_all(), every.count(), words.users()) == (2, 0, ["bob"])


def test_an_export_has_every_scope_and_keeps_them_apart(words, views, tmp_path):
    outside, shop, gym, _ = views
    for view, word in ((outside, "home"), (shop, "till"), (gym, "mat")):
        view.add(word, id="1")
    assert outside.admin.export(tmp_path / "all.jsonl").records == 3
    assert shop.admin.export(tmp_path / "shop.jsonl").records == 1
    for name, file, wanted in (
        ("bob", "all", {("home", None), ("till", "shop"), ("mat", "gym")}),
        ("eve", "shop", {("till", "shop")}),
    ):
        words.for_user(name).admin.import_(tmp_path / f"{file}.jsonl")
        assert {(r.text, r.scope) for r in words.for_user(name, scope="*").records().records} == wanted
    with pytest.raises(InputError, match="several scopes"):
        words.for_user("joe", scope="one").admin.import_(tmp_path / "all.jsonl")


def test_what_is_learned_of_tools_and_backgrounds_follow_the_same_rule(views):
    outside, shop, gym, _ = views
    outside.engrams.record("Will it rain?", "weather")
    shop.engrams.record("Where is my parcel?", "tracking")
    outside.set_background("persona", "You are brief.")
    shop.set_background("till", "You sell shoes.")
    assert [[engram.name for engram in view.engrams.examples()] for view in (shop, gym)] == [
        ["weather", "tracking"],
        ["weather"],
    ]
    assert [re.findall("brief|shoes", view.context("Hello?").text) for view in (shop, gym)] == [
        ["brief", "shoes"],
        ["brief"],
    ]


@pytest.mark.parametrize("scope", ["", " ", 7, "x" * 513])
def test_a_bad_scope_is_refused(words, scope):
    with pytest.raises(ValueError, match="scope"):
        words.for_user("ann", scope=scope)


@pytest.mark.parametrize("seed", range(2))
def test_no_record_crosses_a_user_or_a_scope(open_memory, seed):
    """Two processes' worth of caches, with ids, sessions and wordings that all the memories share."""
    chance, clock = random.Random(seed), [NOW]
    stores = [open_memory(embedder="none", clock=lambda: clock[0]) for _ in range(2)]
    owners = [(name, scope) for name in ("ann", "ann shop", "bob") for scope in (None, "shop", "ann")]
    found = set()
    for step in range(120):
        own = chance.randrange(len(owners))
        (name, scope), mark, key = owners[own], f"mark{own}x{step}", str(chance.randrange(3))
        view = chance.choice(stores).for_user(name, scope=scope)
        text = chance.choice(["Always sign off with {}.", "I live in {}.", "The garden has {}."]).format(mark)
        clock[0] += timedelta(days=1)
        writes = [
            lambda v, t, k: v.add(t, session=k, id=k),
            lambda v, t, k: v.remember(t, id=f"note{k}", triggers=["garden"]),
            lambda v, t, k: v.add_document(t, source=k),
            lambda v, t, k: v.assemble([user(t), assistant("Noted."), user("And the garden?")], session=k),
            lambda v, t, k: v.engrams.record(t, "garden", id=k),
            lambda v, t, k: v.get(k) and chance.choice([v.hide, v.unhide, v.forget])(k),
            lambda v, t, k: (v.crystallize(k), v.consolidate()),
        ]
        chance.choice(writes)(view, text, key)

        reader = chance.randrange(len(owners))
        name, scope = owners[reader]
        view = chance.choice(stores).for_user(name, scope=scope)
        context = view.context("Summarise the garden. Where do I live?", session=key)
        read = [
            *(context.text, context.explain().to_dict(), view.recall("garden live sign", context_window=2)),
            *(view.recall(""), view.records(), view.history(key), view.get(key), view.versions(key)),
            *(view.facts(superseded=True), view.instructions(), view.profile(), view.engrams.examples()),
            view.assemble([user("Where were we?")], session=key, advance=False).messages,
        ]
        seen = {int(number) for number in re.findall(r"(?i)mark(\d+)x", str(read))}
        assert seen <= {reader, owners.index((name, None))}
        found |= {(reader, number) for number in seen}
    assert len(found) >= 12
    assert stores[0].admin.check().ok


def test_a_filter_never_erases_more_than_it_seems_to(words, views):
    views[1].add("I live in Oslo.", metadata={"team": "b"})
    with pytest.raises(InputError, match="can't match a scope"):
        views[3].forget(where={"scope": {"$ne": "shop"}})
    narrowed = words.for_user("ann", scope="shop", where={"team": "a"})
    with pytest.raises(InputError, match="has a filter"):
        narrowed.forget_all()
    assert (narrowed.facts(), narrowed.profile(), len(views[1].facts())) == ([], [], 1)
