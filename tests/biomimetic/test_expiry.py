"""What has expired is never returned, and upkeep erases it."""

from datetime import timedelta

import pytest

from biomem import InputError, Settings
from biomem.history._chat_history import ChatHistory
from tests.conftest import NOW
from tests.conversations import assistant, user

DAY = timedelta(days=1)


class Clock:
    now = NOW

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def timed(open_memory, clock):
    return open_memory(embedder="none", clock=clock)


def everything(memory, path):
    memory.admin.export(path)
    context = memory.context("Summarise what I said about the zebra. Where do I live?")
    return str(
        [
            *(context.text, context.explain(), memory.recall("zebra", context_window=3), memory.recall("")),
            *(memory.records(), memory.history(), memory.get("a"), memory.versions("a"), memory.engrams.examples()),
            *(memory.facts(superseded=True), memory.instructions(), memory.profile(), path.read_text()),
        ]
    ).lower()


def test_no_call_returns_it_and_consolidate_erases_it(timed, clock, tmp_path):
    timed.add("The weather is fine.")
    timed.add("I live in Zebra Town.", id="a", expires=30 * DAY)
    timed.update("a", text="I live in Zebra City.")
    call = {"id": "c", "type": "function", "function": {"name": "zoo", "arguments": "{}"}}
    turn = [
        user("Always sign off with zebra."),
        assistant(None, tool_calls=[call]),
        {"role": "tool", "tool_call_id": "c", "content": "A zebra."},
    ]
    timed.assemble([{**message, "expires": NOW + 30 * DAY} for message in turn], session="tools")
    timed.remember("The zebra is fed at six.", triggers=["zebra"], expires="2025-07-18")
    timed.add_document("Zebra care.", source="care.md", expires=30 * DAY)
    clock.now += 10 * DAY
    assert timed.consolidate().gists == 2
    assert timed.get("a").expires == NOW + 30 * DAY
    assert "zebra city" in everything(timed, tmp_path / "e.jsonl")

    clock.now += 20 * DAY
    assert "zebra" not in everything(timed, tmp_path / "e.jsonl").replace("about the zebra", "")
    assert timed.count() == 1
    assert timed.consolidate(dry_run=True).expired == timed.consolidate().expired == 8
    clock.now = NOW
    assert [record.text for record in timed.records().records] == ["The weather is fine."]


def test_purge_erases_it_for_every_user_and_scope(timed, clock, tmp_path):
    for view in (timed.for_user("ann"), timed.for_user("bob", scope="shop"), timed.library("faq")):
        view.remember("The quagga is striped.", expires=DAY)
    clock.now += DAY
    timed.admin.purge()
    assert not [file for file in (tmp_path / "store").rglob("*") if file.is_file() and b"quagga" in file.read_bytes()]


def test_a_later_now_leaves_it_out_without_erasing_it_and_an_earlier_one_cannot_revive_it(timed, clock):
    timed.add("The zebra is ill.", expires=DAY)
    assert (timed.recall("zebra", now=NOW + 2 * DAY), len(timed.recall("zebra"))) == ([], 1)
    clock.now += 2 * DAY
    assert timed.context("How is the zebra?", now=NOW).text == ""


def test_the_default_lifetime_spares_libraries_and_what_never_expires(open_memory, clock):
    memory = open_memory(clock=clock, settings=Settings(embedder="none", lifetime_days=2))
    history = [user("The zebra is ill."), assistant("Poor zebra.")]
    memory.assemble(history, session="s")
    memory.remember("A zebra note.", expires="never")
    memory.library("zoo").add_document("A zebra manual.", source="z.md")
    clock.now += 2 * DAY
    # The application still has the thread, and sending it again stores none of it anew.
    prompt = memory.assemble([*history, user("What did the vet say?")], session="s")
    assert prompt.messages[0]["content"].endswith("The zebra is ill.")
    found = memory.for_user("default", libraries=["zoo"]).recall("zebra")
    assert {hit.record.text for hit in found} == {"A zebra note.", "A zebra manual."}


def test_an_expired_id_can_be_written_again_and_keeps_nothing_of_the_old(timed, clock):
    timed.add("Old words.", id="m", expires=DAY)
    timed.remember("Old note.", id="n", tags=["old"], expires=DAY)
    clock.now += DAY
    written = [timed.add("Old words.", id="m"), timed.remember("New note.", id="n")]
    assert [(r.text, r.expires, r.tags) for r in written] == [("Old words.", None, ()), ("New note.", None, ())]
    assert timed.versions("n") == []


def test_update_sets_and_lifts_an_expiry_and_otherwise_keeps_it(timed):
    timed.add("The zebra is ill.", id="a", expires=DAY)
    assert timed.update("a", text="The zebra is well.").expires == NOW + DAY
    assert [timed.update("a", expires=given).expires for given in (3 * DAY, "never")] == [NOW + 3 * DAY, None]


def test_a_gist_never_stands_in_for_a_message_that_outlasts_it(timed, clock):
    timed.add("The zebra ate all the hay in the barn.", expires=20 * DAY)
    timed.add("The okapi ate the leaves by the gate.")
    clock.now += 10 * DAY
    timed.consolidate(delete_originals=True)
    clock.now += 10 * DAY
    assert [hit.record.text for hit in timed.recall("ate")] == ["The okapi ate the leaves by the gate."]


@pytest.mark.parametrize("given", [30, -DAY, timedelta.max, "soon", True, ["2026-01-01"], "2020-01-01", NOW])
def test_a_bad_expiry_is_refused_and_nothing_is_stored(timed, given):
    with pytest.raises(InputError, match="expires="):
        timed.add("Hello.", expires=given)
    assert timed.users() == []


def test_a_reworded_profile_entry_expires_with_its_message(open_memory, clock):
    memory = open_memory(clock=clock)
    memory.add("I'm allergic to peanuts.", expires=DAY)
    memory.update_profile(memory.profile()[0].id, text="I'm allergic to all nuts.")
    clock.now += DAY
    assert memory.profile() == []


def test_a_message_that_is_stored_cut_keeps_its_expiry(open_memory):
    memory, faults = open_memory(embedder="none"), []
    message = {"role": "user", "content": "Filler text. " * 400_000, "expires": "2040-01-01"}
    ChatHistory(memory._view, "s", faults.append).append([message])
    assert (len(faults), memory.history("s")[0].expires.year) == (1, 2040)
