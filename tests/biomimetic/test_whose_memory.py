"""Mistakes that would give one user what is another's."""

from contextvars import ContextVar

import pytest

from biomem import InputError, Memory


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
