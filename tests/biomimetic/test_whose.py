"""Users, libraries, and the rule that says whose memory a call is about."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from biomem import InputError, Memory
from biomem.adapters.shared._users import resolve_user
from tests.conversations import text_of, user

NAMES = ["john-doe", "john_doe", "John", "john", "j%", "../x", "john ", "jöhn", "jo\u0308hn", "default"]


def view(memory, thread=None, **claims):
    return resolve_user(memory, claims, thread=thread, how="Pass user=.")


def test_similar_names_are_separate_memories(memory, tmp_path):
    for i, name in enumerate(NAMES):
        memory.for_user(name).add(f"My locker number is {7000 + i}.", id="same")
    for i, name in enumerate(NAMES):
        hits = memory.for_user(name).recall("What is my locker number?")
        assert [hit.record.text for hit in hits] == [f"My locker number is {7000 + i}."]
    assert sorted(memory.users()) == sorted(NAMES)
    assert not (tmp_path / "x").exists()


def test_one_user_cannot_read_or_change_another_s_records(words):
    ann, bob = words.for_user("ann"), words.for_user("bob")
    secret, own = ann.add("I live in Oslo. Always reply in French.", session="s"), bob.add("Hello", session="s")
    ann.set_background("profile", "Ann keeps bees.")
    assert (bob.get(secret.id), bob.versions(secret.id), bob.facts(), bob.instructions()) == (None, [], [], [])
    assert bob.assemble([user("Who keeps bees in Oslo?")], session="s").messages == [user("Who keeps bees in Oslo?")]
    for change in (lambda: bob.update(secret.id, text="Mine"), lambda: bob.link(own.id, secret.id)):
        with pytest.raises(InputError):
            change()
    assert (bob.forget(secret.id), bob.forget_all()) == (0, 2)
    assert ann.history("s") == [secret]


def test_users_served_at_once_in_sessions_of_one_name_see_only_their_own(words):
    def serve(name):
        own, seen = words.for_user(name), []
        own.add(f"My password hint is {name}.", session="before")
        for _ in range(5):
            seen += map(text_of, own.assemble([user("What is my password hint?", id="q")], session="s").messages)
        return " ".join(seen)

    names = ["quince", "medlar", "damson", "sloe"]
    with ThreadPoolExecutor(4) as pool:
        assert [[name for name in names if name in seen] for seen in pool.map(serve, names)] == [[n] for n in names]


def test_another_user_s_words_do_not_change_a_ranking(words):
    ann = words.for_user("ann")
    ann.add_messages([user("The red kite nests here."), user("A kite string snapped."), user("Red paint dries.")])
    before = ann.recall("red kite")
    words.for_user("bob").add_messages([user(f"Kite {i}") for i in range(30)])
    assert ann.recall("red kite") == before


def test_a_library_is_read_by_those_who_are_given_it_and_changed_by_none_of_them(words):
    handbook = words.library("handbook")
    page = handbook.add_document("Parental leave lasts 20 weeks.", source="hr.md", title="Leave", metadata={"page": 4})
    ann = words.for_user("ann", libraries=["handbook", "not filled yet"])
    ann.add("My parental leave starts in May.")
    assert {item.record.source for item in ann.context("How long is parental leave?").items} == {"hr.md", None}
    assert [hit.record for hit in ann.recall("leave", where={"page": 4})] == [page] == [ann.get(page.id)]
    assert "20 weeks" in ann.assemble([user("How long is parental leave?")], session="s").context.text
    for other in (words, words.for_user("handbook"), ann.for_user("bob")):
        assert other.recall("parental leave") == []
    assert (words.users(), ann.forget(page.id), ann.forget_all(), handbook.count()) == (["ann"], 0, 2, 1)


def test_claims_that_agree_name_the_user(words):
    key = uuid.uuid4()
    view(words, "t", user="ann", config="ann", context=None).add("One")
    view(words.for_user("ann"), "t").add("Two")
    view(words, user=7, config="7").add("Three")
    view(words, config=key).add("Four")
    assert [words.for_user(name).count() for name in ("ann", "7", str(key))] == [2, 1, 1]


def test_claims_that_disagree_raise(words, open_memory):
    with pytest.raises(InputError, match="user is 'ann' and config is 'bob'"):
        view(words, user="ann", config="bob")
    with pytest.raises(InputError, match="two users"):
        view(open_memory(user="default", embedder="none"), config="bob")


def test_with_no_user_memory_is_private_to_the_thread(words):
    view(words, "default").add("Private")
    assert (view(words, "default").count(), view(words, "other").count(), words.count(), words.users()) == (1, 0, 0, [])


def test_with_no_user_and_no_thread_the_error_says_how_to_give_one(words):
    with pytest.raises(InputError, match="Pass user="):
        view(words, user=None)


@pytest.mark.parametrize("name", ["", " ", True, 1.5, ["ann"]])
def test_a_bad_name_never_falls_back_to_the_thread(words, name):
    with pytest.raises(InputError):
        view(words, "t", user=name)


def test_a_user_of_none_is_refused(words, tmp_path):
    for call in (lambda: Memory(tmp_path / "other", user=None), lambda: words.for_user(None)):
        with pytest.raises(InputError, match="user is None"):
            call()


@pytest.mark.parametrize("kind", ["persona", "faq"])
def test_a_shared_loader_runs_for_each_user(open_memory, kind):
    memory, signed_in = open_memory(embedder="none"), ContextVar("user")
    memory.set_background("who", lambda: f"Whose parcel is it? It is {signed_in.get()}'s.", kind=kind)
    for name in ("alice", "bob", "alice"):
        signed_in.set(name)
        assert f"It is {name}'s." in memory.for_user(name).context("Whose parcel is it?").text


def test_a_misspelt_library_is_reported_once_with_the_nearest_name(words, caplog):
    for name in ("handbook", "prices"):
        words.library(name).add_document("Parental leave lasts 20 weeks.", source="leave.md")
    for name in ("handbook", "handbok", "handbok"):
        words.for_user("bob", libraries=[name]).recall("leave")
    assert caplog.messages == ["The library 'handbok' holds nothing. Did you mean 'handbook'?"]
