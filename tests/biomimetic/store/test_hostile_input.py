"""Limits, awkward text, and fuzzing of the parsers that every stored text and every question goes through."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from biomem import InputError, LimitError, _arguments
from biomem.text._dates import find_periods, parse_range
from biomem.text._units import split_units
from biomem.write._analysis import analyse

FRAGMENTS = """. ! ? … 。 " ' ( ) [[ ]] | # / - – : , ``` { } Dr. e.g. a The I 0 1 29 30 31 99 0000 0001 2024 9999
    10000000000 ٣ ² 2024-02-30 1/2/3 last next this past since until from to between and ago in on of day days week
    weeks month year years yesterday tomorrow Monday February May summer 1st 31st \0 \ud800 \x1b \u200b İ ß 😀"""
joints = st.sampled_from(["", " ", " ", " ", "\n", "\n\n", "\r\n", "\t"])
parts = st.tuples(st.sampled_from(FRAGMENTS.split()) | st.text(max_size=2), joints).map("".join)
fuzz = st.lists(parts, max_size=14).map("".join)
zones = st.sampled_from([UTC, ZoneInfo("America/Sao_Paulo"), ZoneInfo("Pacific/Apia")])
moments = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=zones)  # noqa: DTZ001
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)


@seeded
@given(fuzz)
def test_sentences_are_in_order_and_lose_only_white_space(text):
    units = split_units(text)
    assert all(earlier.start < earlier.end <= later.start for earlier, later in zip(units, units[1:], strict=False))  # noqa: RUF007
    assert "".join("".join(text[unit.start : unit.end] for unit in units).split()) == "".join(text.split())


@seeded
@given(fuzz, moments)
def test_dates_and_time_ranges_run_forwards_or_are_refused(text, now):
    assert all(period.start < period.end for period in find_periods(text, now))
    try:
        start, end = parse_range(text, now)
    except InputError:
        return
    assert start < end


@seeded
@given(fuzz, st.from_regex(r"[A-Za-z]{3,9}", fullmatch=True), st.sampled_from(["", "|shown", "#part", ".md"]))
def test_a_link_is_found_after_any_text(before, title, suffix):
    def links(text):
        return analyse(text, role="user", heading=None, labels=(), at=None, count=len).findings.get("wiki", [])

    (target,) = links(f"[[{title}]]")
    assert target in links(f"{before}\n[[{title}{suffix}]]")


def test_any_text_is_stored_asked_and_forgotten(embedded):
    memory = embedded.open("none")

    @settings(seeded, max_examples=40)
    @given(fuzz.filter(str.strip))
    def round_trip(text):
        record = memory.add(text)
        assert memory.get(record.id).text == text
        assert memory.context(text, budget=200, session="default").tokens <= 200
        assert memory.forget(record.id) == 1

    round_trip()
    assert memory.admin.check().problems == ()


@pytest.mark.parametrize(
    "text",
    [f"a{' ' * 10**6}b", "x" * 10**6, "\0\ud800" * 10**4, "[[" * 10**4],
    ids=["spaces", "no space", "NULs", "[["],
)
def test_awkward_text_neither_crashes_nor_hangs(open_memory, count, text):
    """With the real counter. The real embedder gets the ends, since a megabyte takes it a minute."""
    for memory, said in ((open_memory("words", embedder="none"), text), (open_memory(), text[:1500] + text[-1500:])):
        assert memory.get(memory.add(said).id).text == said
        assert count(memory.context(said[: _arguments.MAX_QUERY_CHARS], budget=300).text) <= 300


def test_what_is_over_a_limit_is_refused_before_any_work(embedded):
    def never(texts):
        raise AssertionError("the embedder was reached")

    memory, deep = embedded.open(never), {}
    for _ in range(_arguments.MAX_METADATA_DEPTH + 1):
        deep = {"in": deep}
    endless = {}
    endless["self"] = endless
    for attempt in (
        lambda: memory.add("x" * (_arguments.MAX_TEXT_CHARS + 1)),
        lambda: memory.add_document("x" * (_arguments.MAX_TEXT_CHARS + 1), source="a"),
        lambda: memory.add("x", metadata=deep),
        lambda: memory.add("x", metadata=endless),
        lambda: memory.add("x", metadata={"a": "x" * _arguments.MAX_METADATA_CHARS}),
        lambda: memory.add("x", session="s" * (_arguments.MAX_NAME_CHARS + 1)),
        lambda: memory.add_messages([{"role": "user", "content": "x"}] * (_arguments.MAX_BATCH + 1)),
        lambda: memory.remember("x", tags=map(str, range(_arguments.MAX_TAGS + 1))),
        lambda: memory.recall("x" * (_arguments.MAX_QUERY_CHARS + 1)),
    ):
        with pytest.raises(LimitError, match="limit is"):
            attempt()
    assert memory.count() == 0
