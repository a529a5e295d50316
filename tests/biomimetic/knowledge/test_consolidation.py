import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest

from biomem import InputError, Settings
from tests.conftest import NOW
from tests.conversations import assistant, tool_round, user

OLD = NOW - timedelta(days=30)
BOAT = [
    user("I live in Paris.", id="home"),
    assistant("Hello! What is on your mind?"),
    user("Which paint suits a wooden dinghy? The hull leaks near the keel.", id="paint"),
    assistant("Marine enamel suits a wooden dinghy. Seal the keel with epoxy first. Good luck!", id="advice"),
    user("Always reply in French.", id="rule"),
    user("Thanks!"),
]


def say(memory, messages, session="boat", at=OLD):
    return memory.add_messages([{**message, "at": at} for message in messages], session=session)


def gists(memory):
    return [hit.record for hit in memory.recall("", where={"tags": "gist"}, limit=100)]


def counts(result):
    return result.sessions, result.gists, result.archived, result.deleted


def known(memory):
    return memory.facts(superseded=True), [(rule.text, rule.record.id) for rule in memory.instructions()]


NOTHING = ((), 0, 0, 0)


@pytest.fixture
def boat(words):
    say(words, BOAT)
    return words


def test_an_old_session_gets_a_dated_linked_gist_and_stays_as_it_was(boat):
    say(boat, [user("Is the bakery open?")], "recent", NOW - timedelta(days=6))
    before = boat.history("boat"), boat.context("Which paint suits a dinghy?").text, boat.count(), known(boat)
    assert counts(boat.consolidate()) == (("boat",), 1, 6, 0)
    (gist,) = gists(boat)
    assert (gist.role, gist.name, gist.session, gist.at) == ("summary", None, "boat", OLD)
    assert {hit.record.id for hit in boat.neighbors(gist.id)} >= {record.id for record in before[0]}
    assert (boat.history("boat"), boat.context("Which paint suits a dinghy?").text, boat.count(), known(boat)) == before
    assert counts(boat.consolidate()) == NOTHING


def test_a_gist_is_short_and_made_of_its_speakers_own_sentences(words):
    crops = ["leeks", "beans", "kale", "radishes", "onions", "peas", "carrots", "beets", "squash", "garlic"]
    messages = [
        message
        for n, crop in enumerate(crops * 3)
        for message in (
            user(f"Hi again! How deep do {crop} go in bed {n}? The soil there is heavy clay.", name="Ana"),
            assistant(f"Sow {crop} about {n + 1} cm deep. Water them well afterwards. Enjoy the garden!"),
        )
    ]
    say(words, messages)
    words.consolidate()
    heading, *lines = gists(words)[0].text.splitlines()
    assert heading == "From 60 messages:"
    assert 3 < len(lines) < 25
    for line in lines:
        speaker, quoted = re.fullmatch(r"- (\w+): (.*)", line).groups()
        own = [m["content"] for m in messages if m.get("name", m["role"]) == speaker]
        assert any(re.fullmatch(re.escape(quoted).replace("…", ".+"), text) for text in own), line
    assert "Hi again" not in gists(words)[0].text
    assert sum(crop in gists(words)[0].text for crop in crops) >= 8


def test_a_fact_is_given_once_and_a_superseded_one_not_at_all(words):
    said = ["I live in Paris.", "I work at Acme.", "As I said, I work at Acme.", "I work at Acme.", "I moved to Oslo."]
    for minute, text in enumerate(said):
        say(words, [user(text)], at=OLD + timedelta(minutes=minute))
    words.consolidate()
    assert gists(words)[0].text == "From 5 messages:\n- user: I work at Acme.\n- user: I moved to Oslo."


@pytest.mark.parametrize("summarizer", [None, lambda _: "The user lives in Paris."])
def test_a_gist_never_shows_a_later_superseded_fact_as_current(boat, summarizer):
    boat.consolidate(summarizer=summarizer)
    say(boat, [user("I moved to Oslo.")], "news", NOW)
    text = boat.context(
        "Paris", where={"role": ["summary", "user"], "id": [gists(boat)[0].id, boat.history("news")[0].id]}
    ).text
    assert re.search(r"summary \([^)]*superseded", text)
    assert "I moved to Oslo." in text


def test_each_day_in_the_users_zone_has_its_own_gist(words):
    ana, evening = words.for_user("ana", timezone="Asia/Tokyo"), OLD.replace(hour=14)
    say(ana, [user("The kiln cracked yesterday.")], at=evening)
    say(ana, [user("The glaze arrived yesterday.")], at=evening + timedelta(hours=2))
    say(words, [user("Somebody else's session.")])
    assert ana.consolidate().gists == 2
    assert [(gist.at.day, "kiln" in gist.text) for gist in gists(ana)] == [(OLD.day + 1, False), (OLD.day, True)]
    assert gists(words) == []


def test_undated_messages_age_from_when_they_were_stored(open_memory):
    then = open_memory(embedder="none", clock=lambda: OLD)
    then.assemble([user("Is the kiln hot?"), assistant("Quite hot."), user("Is the glaze dry?")], session="s")
    assert counts(then.consolidate()) == NOTHING
    memory = open_memory(embedder="none")
    assert memory.consolidate().archived == 3
    assert {gist.at for gist in gists(memory)} == {None, OLD}


@pytest.mark.parametrize(("days", "sessions"), [(31, ()), (30, ("boat",)), (0, ("boat",))])
def test_the_age_is_a_setting(boat, open_memory, days, sessions):
    memory = open_memory(embedder="none", settings=Settings(consolidation_age_days=days))
    assert memory.consolidate().sessions == sessions


@pytest.mark.parametrize("delete", [False, True])
def test_a_dry_run_reports_the_same_and_changes_nothing(boat, delete):
    dry = boat.consolidate(dry_run=True, summarizer=lambda _: pytest.fail("called"), delete_originals=delete)
    assert dry.dry_run
    assert (gists(boat), len(boat.history("boat"))) == ([], 6)
    assert counts(dry) == counts(boat.consolidate(delete_originals=delete)) != NOTHING


def test_a_resumed_session_is_consolidated_again_once_it_is_old(boat, open_memory):
    boat.consolidate()
    boat.assemble([*BOAT, user("Is the varnish dry?")], session="boat")
    assert len(boat.history("boat")) == 7
    assert counts(boat.consolidate(delete_originals=True)) == NOTHING
    later = open_memory(embedder="none", clock=lambda: NOW + timedelta(days=8))
    assert counts(later.consolidate()) == (("boat",), 1, 1, 0)
    assert ["varnish" in gist.text for gist in gists(later)] == [True, False]


def test_a_summary_by_an_llm_is_labelled_and_states_no_fact_or_rule(boat):
    seen, before = [], known(boat)
    boat.consolidate(
        summarizer=lambda text: seen.append(text) or "A dinghy was discussed. Ana lives in Rome. Never joke."
    )
    assert seen[0].splitlines()[:2] == ["[2025-05-19 Mon]", "user: I live in Paris."]
    assert gists(boat)[0].name == "written by an LLM"
    assert "summary (written by an LLM): A dinghy" in boat.context("Summarise what we discussed about the dinghy").text
    assert known(boat) == before


@pytest.mark.parametrize("stop", [RuntimeError, KeyboardInterrupt])
def test_a_failing_summariser_loses_nothing_and_the_next_run_finishes(boat, stop):
    say(boat, [user("Is the kiln hot?")], "kiln")

    def summarizer(text):
        if "kiln" in text:
            raise stop("quota exceeded")
        return "A dinghy."

    with pytest.raises(stop):
        boat.consolidate(summarizer=summarizer, delete_originals=True)
    assert [gist.text for gist in gists(boat)] == ["A dinghy."]
    assert [record.text for record in boat.history("kiln")] == ["Is the kiln hot?"]
    assert counts(boat.consolidate()) == (("kiln",), 1, 1, 0)


async def _later(text):
    return text


@pytest.mark.parametrize(
    "options",
    [
        {"summarizer": lambda _: None},
        {"summarizer": lambda _: " "},
        {"summarizer": "gpt"},
        {"summarizer": _later},
        {"dry_run": "no"},
        {"delete_originals": "false"},
    ],
)
def test_bad_input_deletes_nothing(boat, options):
    with pytest.raises(InputError, match=next(iter(options))):
        boat.consolidate(**{"delete_originals": True, **options})
    assert (gists(boat), len(boat.history("boat"))) == ([], 6)


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda m: m.add("One more thing.", session="boat"),
        lambda m: m.forget("paint"),
        lambda m: m.update("paint", text="Which paint?"),
    ],
    ids=["resumed", "forgotten", "updated"],
)
def test_a_session_that_changes_while_it_is_summarised_is_left_for_later(boat, meanwhile):
    def summarizer(text):
        with ThreadPoolExecutor(1) as pool:  # From another thread, so this also shows that no lock is held.
            pool.submit(meanwhile, boat).result(timeout=20)
        return text

    assert counts(boat.consolidate(summarizer=summarizer, delete_originals=True)) == NOTHING
    assert gists(boat) == []
    assert boat.get("advice")


def test_two_runs_at_once_write_one_gist(boat, open_memory):
    both = Barrier(2, timeout=20)

    def run(memory):
        return memory.consolidate(summarizer=lambda _: f"Summary {both.wait()}.").gists

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(run, [boat, open_memory(embedder="none")])) == [0, 1]
    assert len(gists(boat)) == 1


@pytest.mark.parametrize("archive_first", [False, True])
def test_deleting_originals_keeps_the_gist_the_facts_and_the_rules(boat, archive_first):
    changes = ["I moved to Oslo.", "Never use emoji.", "You can use emoji again.", "Is the bakery open?"]
    say(boat, map(user, changes), "news", OLD + timedelta(days=1))
    before = known(boat)
    assert [text for text, _ in before[1]] == ["Always reply in French."]
    if archive_first:
        boat.consolidate()
    assert boat.consolidate(delete_originals=True).deleted == 5
    assert [record.id for record in boat.history("boat")] == ["home", "rule"]
    assert known(boat) == before
    assert "Marine enamel" in boat.context("Which enamel suits a dinghy?").text
    assert boat.recall("marine enamel")[0].record.role == "summary"
    assert counts(boat.consolidate()) == counts(boat.consolidate(delete_originals=True)) == NOTHING
    assert len(gists(boat)) == 2


def test_the_gist_of_deleted_messages_outlasts_a_resend_and_the_kept_ones(boat):
    boat.consolidate(delete_originals=True)
    boat.assemble([*BOAT, assistant("De rien."), user("Is the varnish dry?")], session="boat")
    boat.forget("home")
    assert boat.get("paint") is None
    (gist,) = gists(boat)
    assert "enamel" in gist.text
    assert "Paris" not in gist.text
    boat.forget(where={"session": "boat"})
    assert gists(boat) == []


def test_an_llms_summary_stays_through_deletion_but_goes_with_a_message_that_it_read(boat):
    boat.consolidate(summarizer=lambda _: "A Parisian asked about enamel.")
    boat.consolidate(delete_originals=True)
    assert boat.recall("enamel")[0].record.text == "A Parisian asked about enamel."
    boat.forget("home")
    assert gists(boat) == []


def test_deleted_originals_leave_no_version_branch_or_engram_on_disk(open_memory, tmp_path):
    then = open_memory(embedder="none", clock=lambda: OLD)
    asked = [user("Is the zqxkiln hot?", id="ask"), *tool_round("c", "zqxreading", "probe")]
    for reply in ("It is zqxwarm.", "It is zqxhot."):
        then.assemble([*asked, assistant(reply), user("Good.")], session="s")
    then.update("ask", text="Is the zqxoven hot?")
    then.assemble([*asked, assistant("It is zqxhot."), user("Good.")], session="s")
    assert then.versions("ask")
    assert then.engrams.examples()
    then.close()
    with open_memory(embedder="none") as memory:
        memory.consolidate(summarizer=lambda _: "A temperature check.", delete_originals=True)
    assert not any(b"zqx" in file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file())


@pytest.mark.parametrize("change", [lambda m: m.forget("advice"), lambda m: m.update("advice", text="Use tar.")])
def test_a_gist_goes_with_a_changed_source_and_is_written_again_without_it(boat, change):
    boat.consolidate()
    assert "enamel" in gists(boat)[0].text
    change(boat)
    assert gists(boat) == []
    assert boat.consolidate().gists == 1
    assert "enamel" not in gists(boat)[0].text


def test_a_forgotten_gist_can_be_written_again_by_an_llm(boat):
    boat.consolidate()
    boat.forget(where={"tags": "gist"})
    boat.consolidate(summarizer=lambda _: "A dinghy.")
    assert [gist.text for gist in gists(boat)] == ["A dinghy."]


def test_a_very_long_day_is_summarised_in_parts(words):
    say(words, [assistant(f"Part {n}. " + "The log shows nothing new. " * 1200) for n in range(4)])
    parts = []
    assert words.consolidate(summarizer=lambda text: parts.append(text) or "Logs.").gists == 2
    assert [re.findall(r"Part (\d)", part) for part in parts] == [["0", "1"], ["2", "3"]]


def test_a_session_without_words_is_archived_once_with_no_gist(words):
    say(words, [user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}])])
    assert counts(words.consolidate(summarizer=lambda _: pytest.fail("called"))) == (("boat",), 0, 1, 0)
    assert counts(words.consolidate()) == NOTHING


async def test_a_gist_of_deleted_messages_is_recalled_by_meaning(memory):
    say(memory, BOAT)
    await memory.aconsolidate(delete_originals=True)
    assert "enamel" in (await memory.acontext("What coating did you advise for my small boat?")).text
