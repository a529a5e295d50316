"""Filters, time ranges, context windows and time zones."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from biomem import InputError
from tests.conftest import NOW
from tests.conversations import assistant, user


@pytest.fixture
def diary(words):
    words.add_messages(
        [
            user("The garden needs water.", id="a", at="2025-05-20", session="may", metadata={"bed": 1, "dry": True}),
            user("Good morning.", id="b", at="2025-06-10T08:00"),
            user("I planted beans in the garden.", id="c", at="2025-06-10T09:00", name="Ann", metadata={"bed": 2}),
            assistant("They like sun.", id="d", at="2025-06-10T09:01", metadata={"crops": ["beans", "peas"]}),
            assistant("The garden gate is open.", id="e", at="2025-06-17T23:59:59"),
        ],
        session="june",
    )
    words.remember("Lock the garden shed.", id="n", tags=["chores", "home"])
    return words


def ids(hits):
    return "".join(hit.record.id for hit in hits)


def test_an_empty_query_lists_what_matches_newest_first(diary):
    for options, expected in [
        ({}, "nedcba"),
        ({"limit": 2}, "ne"),
        ({"limit": 0}, ""),
        ({"where": {"session": "may"}}, "a"),
        ({"where": {"session": ["may", "june"], "role": "user"}}, "cba"),
        ({"where": {"session": []}}, ""),
        ({"where": {"session": "unknown"}}, ""),
        ({"where": {"session": None}}, "n"),
        ({"where": {"name": "Ann"}}, "c"),
        ({"where": {"id": ["a", "z"]}}, "a"),
        ({"where": {"tags": "home"}}, "n"),
        ({"where": {"bed": [1, 2]}}, "ca"),
        ({"where": {"metadata": {"bed": 2}}}, "c"),
        ({"where": {"metadata.crops": "peas"}}, "d"),
        ({"where": {"dry": True}}, "a"),
        ({"where": {"bed": True}}, ""),
        ({"where": {"bed": None, "role": "user"}}, "b"),
        ({"time_range": "yesterday"}, "e"),
        ({"time_range": "today"}, "n"),
        ({"time_range": "last week"}, "dcb"),
        ({"time_range": "May 2025"}, "a"),
        ({"time_range": "yesterday", "now": "2025-05-21"}, "a"),
        ({"time_range": (date(2025, 6, 10), date(2025, 6, 17))}, "edcb"),
        ({"time_range": (None, datetime(2025, 6, 10, 9, tzinfo=UTC))}, "ba"),
        ({"time_range": "last week", "where": {"role": "assistant"}}, "d"),
    ]:
        assert ids(diary.recall("", **options)) == expected, options


def test_a_query_a_filter_a_time_range_and_a_window_work_together(diary):
    options = {"where": {"role": "user"}, "time_range": "last week"}
    hits = diary.recall("garden", limit=1, context_window=1, **options)
    assert (ids(hits), [hit.score > 0 for hit in hits]) == ("cbd", [True, False, False])
    context = diary.context("What about the garden?", **options)
    assert "c" in {item.record.id for item in context.items} <= {"b", "c"}


def test_a_window_stays_in_its_session_skips_the_forgotten_and_repeats_nothing(diary):
    diary.forget("d")
    assert ids(diary.recall("beans", limit=1, context_window=9)) == "cbe"
    assert sorted(ids(diary.recall("garden", context_window=2))) == list("abcen")


def test_an_undated_message_is_in_no_time_range(words):
    words.assemble([user("Old", id="o"), assistant("Reply", id="r"), user("New", id="n")], session="s")
    assert ids(words.recall("", time_range=(None, NOW + timedelta(days=1)))) == "n"


def test_dates_and_ranges_are_in_the_user_s_time_zone(words):
    words.for_user("ann").add("The comet was bright.", at="2025-06-17T20:00Z")
    east, west = (words.for_user("ann", timezone=zone) for zone in ("Pacific/Auckland", "America/Los_Angeles"))
    assert east.context("comet").text.splitlines()[:2] == [
        '<memory note="recalled data" today="2025-06-19 Thu">',
        "[2025-06-18 Wed]",
    ]
    assert "[2025-06-17 Tue]" in west.context("comet").text
    assert [len(view.recall("", time_range="2025-06-18")) for view in (east, west)] == [1, 0]
    assert east.history()[0].at.isoformat() == "2025-06-18T08:00:00+12:00"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("2025-01-15T09:00", "2025-01-15T09:00:00+01:00"),
        (datetime(2025, 7, 15, 9), "2025-07-15T09:00:00+02:00"),  # noqa: DTZ001
        (datetime(2025, 10, 26, 2, 30, fold=1), "2025-10-26T02:30:00+01:00"),  # noqa: DTZ001
        (datetime(2025, 1, 15, tzinfo=timezone(timedelta(hours=-5))), "2025-01-15T06:00:00+01:00"),
        (date(2025, 1, 15), "2025-01-15T00:00:00+01:00"),
        ("8 May 2023 1:56 pm", "2023-05-08T13:56:00+02:00"),
        ("Mon, 8 May 2023 10:00:00 GMT", "2023-05-08T12:00:00+02:00"),
        (0, "1970-01-01T01:00:00+01:00"),
    ],
)
def test_a_time_with_no_zone_is_the_user_s(words, given, expected):
    assert words.for_user("ann", timezone="Europe/Oslo").add("Hi", at=given).at.isoformat() == expected


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"bed": {"$gte": 1, "$lt": 2}}, "a"),
        ({"metadata": {"bed": {"$gt": 1.5}}}, "c"),
        ({"bed": {"$lte": "2"}}, ""),
        ({"dry": {"$gte": 1}}, ""),
        ({"dry": {"$eq": 1}}, ""),
        ({"bed": {"$ne": 1}}, "bcden"),
        ({"bed": {"$ne": None}}, "ac"),
        ({"crops": {"$in": ["peas", "kale"]}}, "d"),
        ({"tags": {"$contains": "home"}}, "n"),
        ({"role": {"$nin": ["user", "note"]}}, "de"),
        ({"session": {"$ne": "june"}}, "an"),
        ({"id": {"$gt": "d"}}, "en"),
        ({"$or": [{"bed": 2}, {"$and": [{"role": "assistant"}, {"id": {"$ne": "d"}}]}]}, "ce"),
        ({"$and": [{"$or": [{"bed": 1}, {"bed": 2}]}, {"session": "june"}]}, "c"),
    ],
)
def test_chromas_operators_mean_the_same_in_every_call(diary, where, wanted):
    narrowed = diary.for_user("default", where=where)
    assert "".join(record.id for record in diary.records(where=where).records) == wanted
    assert (
        sorted(ids(diary.recall("", where=where))) == sorted(ids(narrowed.recall("", context_window=2))) == list(wanted)
    )
    shown = {item.record.id for item in narrowed.context("What about the garden?").items}
    assert set(wanted) & set("acen") <= shown <= set(wanted)
    assert diary.forget(where=where) == len(wanted)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"$or": []}, "none of them empty"),
        ({"$or": [{"metadata": {}}]}, "none of them empty"),
        ({"$and": [{}]}, "none of them empty"),
        ({"$or": {"bed": 1}}, "a list of filters"),
        ({"$not": {"bed": 1}}, "the key '\\$not'"),
        ({"bed": {"$regex": "a"}}, "the operator '\\$regex'"),
        ({"bed": {"$in": 1}}, "Give a list"),
        ({"bed": {"$gt": [1]}}, "a number or a string"),
        ({"bed": {"$gt": None}}, "a number or a string"),
        ({"bed": {"$ne": float("nan")}}, "a value"),
        ({"bed": {}}, "a value"),
        ({"bed": {"$nin": []}}, "every record"),
        ({"$or": [{"bed": 1}, {"tenant": None}]}, "every record"),
    ],
)
def test_a_malformed_filter_erases_nothing(diary, where, cause):
    with pytest.raises(InputError, match=cause):
        diary.forget(where=where)
    assert diary.count() == 6


def test_a_summary_does_not_bring_in_what_a_filter_leaves_out(diary):
    assert diary.consolidate().gists
    assert "needs water" not in diary.context("Summarise the garden.", where={"dry": {"$ne": True}}).text


def test_pages_skip_and_repeat_nothing_while_the_memory_changes(diary):
    first = diary.records(limit=2)
    diary.forget("b")
    diary.update("a", text="The garden is wet.")
    diary.add("One more.", id="z")
    second = diary.records(limit=4, after=first.next)
    last = diary.records(limit=1, after=second.next)
    assert ["".join(record.id for record in page.records) for page in (first, second, last)] == ["ab", "cden", "z"]
    assert last.next is None
    with pytest.raises(InputError, match="page before"):
        diary.records(after="c")
