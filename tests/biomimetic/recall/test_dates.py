import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from biomem._errors import InputError
from biomem.text._dates import EARLIEST, LATEST, find_periods, parse_range

OSLO = ZoneInfo("Europe/Oslo")
NOW = datetime(2024, 7, 17, 15, 30, tzinfo=OSLO)  # a Wednesday


def local(text):
    return datetime.fromisoformat(text).replace(tzinfo=OSLO)


def days(text, now=NOW):
    """Each period as its first and last day."""
    return [f"{p.start:%F} {p.end - timedelta(seconds=1):%F}" for p in find_periods(text, now)]


PHRASES = {
    "It shipped 2023-05-08.": "2023-05-08 2023-05-08",
    "logged at 2023-05-08T10:15:00Z": "2023-05-08 2023-05-08",
    "17.03.2024": "2024-03-17 2024-03-17",
    "17-03-2024": "2024-03-17 2024-03-17",
    "3/17/2024": "2024-03-17 2024-03-17",
    "Paid 17/3/24.": "2024-03-17 2024-03-17",
    "born 17/3/85": "1985-03-17 1985-03-17",
    "Paid 17.03.24.": "2024-03-17 2024-03-17",
    "I upgraded on 17.3.24": "2024-03-17 2024-03-17",
    "We met on 17.3.": "2024-03-17 2024-03-17",
    "Was war am 17.3.?": "2024-03-17 2024-03-17",
    "We will fly on 17/3": "2025-03-17 2025-03-17",
    "from 3.4.2024 to 17.4.2024": "2024-04-03 2024-04-17",
    "4/3/24-4/17/24": "2024-04-03 2024-04-17",
    "on 25/12/2023": "2023-12-25 2023-12-25",
    "What happened on 8 May 2023?": "2023-05-08 2023-05-08",
    "on Monday, 8 May, 2023": "2023-05-08 2023-05-08",
    "Sept. 3, 2021": "2021-09-03 2021-09-03",
    "May 8th was fun": "2024-05-08 2024-05-08",
    "the 3rd of December": "2023-12-03 2023-12-03",
    "We will fly on May 8th": "2025-05-08 2025-05-08",
    "I was told that it will open in September": "2024-09-01 2024-09-30",
    "What did I plan in September?": "2023-09-01 2023-09-30",
    "I will rest. We met in September.": "2023-09-01 2023-09-30",
    "in May": "2024-05-01 2024-05-31",
    "what did i do in may?": "2024-05-01 2024-05-31",
    "in July": "2024-07-01 2024-07-31",
    "May 2023": "2023-05-01 2023-05-31",
    "in June last year": "2023-06-01 2023-06-30",
    "last July": "2023-07-01 2023-07-31",
    "in 2022": "2022-01-01 2022-12-31",
    "What was the price in 2022?": "2022-01-01 2022-12-31",
    "Q3 2023": "2023-07-01 2023-09-30",
    "summer 2023": "2023-06-01 2023-08-31",
    "last summer": "2023-06-01 2023-08-31",
    "last winter": "2023-12-01 2024-02-29",
    "next summer": "2025-06-01 2025-08-31",
    "early June": "2024-06-01 2024-06-10",
    "mid-June": "2024-06-11 2024-06-20",
    "at the end of June 2022": "2022-06-21 2022-06-30",
    "the first week of June": "2024-06-01 2024-06-07",
    "the last week of August 2023": "2023-08-25 2023-08-31",
    "the second weekend of June": "2024-06-08 2024-06-09",
    "Yesterday I ran": "2024-07-16 2024-07-16",
    "the day before yesterday": "2024-07-15 2024-07-15",
    "last night": "2024-07-16 2024-07-17",
    "tomorrow": "2024-07-18 2024-07-18",
    "last week": "2024-07-08 2024-07-14",
    "earlier this week": "2024-07-15 2024-07-21",
    "last weekend": "2024-07-13 2024-07-14",
    "this weekend": "2024-07-20 2024-07-21",
    "We went hiking this weekend": "2024-07-13 2024-07-14",
    "next month": "2024-08-01 2024-08-31",
    "last year": "2023-01-01 2023-12-31",
    "last Friday": "2024-07-12 2024-07-12",
    "last Wednesday": "2024-07-10 2024-07-10",
    "next Friday": "2024-07-19 2024-07-19",
    "I'll call on Monday": "2024-07-22 2024-07-22",
    "Tuesday last week": "2024-07-09 2024-07-09",
    "three days ago": "2024-07-14 2024-07-14",
    "a couple of weeks ago": "2024-06-23 2024-07-06",
    "5 years ago": "2019-01-01 2019-12-31",
    "in two weeks": "2024-07-28 2024-08-03",
    "over the past 3 months": "2024-04-17 2024-07-17",
    "in the last week": "2024-07-10 2024-07-17",
    "between March and May 2022": "2022-03-01 2022-05-31",
    "between November 2022 and February": "2022-11-01 2023-02-28",
    "between August 11 and August 15, 2023": "2023-08-11 2023-08-15",
    "between May 3 and 5": "2024-05-03 2024-05-05",
    "November 1 - November 15, 2022: set-up": "2022-11-01 2022-11-15",
    "from 2019 to 2021": "2019-01-01 2021-12-31",
    "我2024年3月2日搬家了": "2024-03-02 2024-03-02",
    "２０２３年１２月に": "2023-12-01 2023-12-31",
    "去年十二月二十五号": "2023-12-25 2023-12-25",
    "我昨天去了公园": "2024-07-16 2024-07-16",
    "上周我很忙": "2024-07-08 2024-07-14",
    "上周五": "2024-07-12 2024-07-12",
    "先週の金曜日": "2024-07-12 2024-07-12",
    "三天前": "2024-07-14 2024-07-14",
    "İİİİ in May we met": "2024-05-01 2024-05-31",
}


@pytest.mark.parametrize(("text", "expected"), PHRASES.items())
def test_a_phrase_gives_its_days(text, expected):
    assert days(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "May I ask? This may help, and option 2 may fail.",
        "Logging in may take a while",
        "They march 20 miles in the march of progress",
        "April and June sent a letter from August's flat",
        "Upgrade to 2023.5.8 or v1.2.2024, with gpt-4o-2024-08-06",
        "It costs $2020, or 1999.99 in 2000 dollars",
        "Listen on port 2022 or localhost:2020, with ports from 2000 to 2010",
        "Say it in 2000 words, or between 1900 and 2000 tokens",
        "Written in Spring Boot after the fall of Rome",
        "Our last night there, and the next day, in the last week of term",
        "I finished it in two weeks",
        "every Friday, and on Mondays",
        "Feb 30, 2023, 2023-02-30, 0000-01-01, 31 April 2020 and 2024年13月",
        "Version 17.3.2025, build 17/3/25, Python 3.11.12, lib 1.2.24 or v1.2.25",
        "It runs on 3.11.2, and we upgraded from 1.2.23 to 1.2.24",
        "It costs 17.3. That rose by 3.5. We open until 10.12. Come at 9.10.",
        "Is it 17.30, 17:03 or $17.03?",
        "Add 1/2 cup, 3/4 of it on 1/2 of the tray. It's on 24/7. What is 17/3?",
        "Go from 1/2 to 3/4, or between 1/3 and 2/3",
        "Ping 10.3.17.25, 10.10.10.10 or 192.168.1.1/24, on 10.1.1.*",
        "See section 3.2., sort code 12-11-25-9, or /logs/17/3/25",
        "on 31.02.2025 or 13/13/25",
        "year = date.today().year",
        "",
    ],
)
def test_what_is_no_date_gives_nothing(text):
    assert days(text) == []


def test_digits_that_can_be_read_both_ways_are_both_days():
    assert days("5/8/2023") == days("on 5.8.23") == ["2023-08-05 2023-08-05", "2023-05-08 2023-05-08"]
    assert days("5/5/2023") == ["2023-05-05 2023-05-05"]


def test_a_time_range_takes_digits_that_name_one_day():
    assert parse_range("since 17.3.2024", NOW) == (local("2024-03-17"), LATEST)
    with pytest.raises(InputError, match="time_range"):
        parse_range("5/8/2023", NOW)


def test_digits_find_what_was_said_on_a_day_and_what_spoke_of_it(words):
    words.add("I locked myself out.", at="2024-03-17T12:00", session="a")
    words.add("The dentist moved me to 22.04.2024.", at="2024-02-01T12:00", session="b")
    words.add("I planted tulips.", at="2024-06-01T12:00", session="c")
    assert "locked" in words.recall("What did I do on 17/3/24?")[0].record.text
    assert "dentist" in words.recall("What did I have on 4/22/24?")[0].record.text


def test_only_phrases_worded_from_today_are_relative():
    found = find_periods("Last week I booked May 8th, as in 2022 and two days ago.", NOW)
    assert [p.relative for p in found] == [True, False, False, True]


def test_a_leap_day_is_the_last_one_that_there_was():
    assert days("February 29th", NOW.replace(year=2027)) == ["2024-02-29 2024-02-29"]


def test_days_follow_the_clocks():
    (short,) = find_periods("31 March 2024", NOW)
    assert short.end.timestamp() - short.start.timestamp() == 23 * 3600
    (no_midnight,) = find_periods("2018-11-04", NOW.astimezone(ZoneInfo("America/Sao_Paulo")))
    assert no_midnight.start.hour == 1
    assert find_periods("2011-12-30", NOW.astimezone(ZoneInfo("Pacific/Apia"))) == []


def test_the_first_eight_distinct_periods_are_kept():
    text = "yesterday, " * 20 + ", ".join(f"in {year}" for year in range(2000, 2020))
    assert [p.start.year for p in find_periods(text, NOW)] == [2024, *range(2000, 2007)]


def test_a_date_is_found_at_the_end_of_a_megabyte():
    assert days("nothing to see here " * 50_000 + "on 8 May 2023") == ["2023-05-08 2023-05-08"]


def test_no_text_raises():
    rng = random.Random(7)
    words = [
        *" ".join(PHRASES).split(),
        "0",
        "00",
        "31",
        "999",
        "0000",
        "9999",
        "\ud800",
        "\n",
        "十",
        "²",
        "٣",
        "since",
    ]
    zones = [UTC, OSLO, ZoneInfo("Pacific/Apia"), ZoneInfo("America/Sao_Paulo")]
    found = 0
    for _ in range(3000):
        text = rng.choice([" ", " ", "", "-"]).join(rng.choices(words, k=rng.randint(1, 8)))
        now = datetime(rng.choice([100, 2011, 2024, 9000]), 1, 1, tzinfo=rng.choice(zones))
        now += timedelta(hours=rng.randrange(365 * 24))
        for period in find_periods(text, now):
            found += 1
            assert period.start.timestamp() < period.end.timestamp(), text
            assert period.start.tzinfo is period.end.tzinfo is now.tzinfo
        try:
            start, end = parse_range(text, now)
        except InputError:
            continue
        assert start.timestamp() <= end.timestamp(), text
    assert found > 1000


@pytest.mark.parametrize(
    ("value", "start", "end"),
    [
        ("today", "2024-07-17", "2024-07-18"),
        (" Last  7 days ", "2024-07-10", "2024-07-18"),
        ("the last 2 hours", "2024-07-17T13:30", "2024-07-17T15:30:00.000001"),
        ("may", "2024-05-01", "2024-06-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("2023-05", "2023-05-01", "2023-06-01"),
        ("March to May", "2024-03-01", "2024-06-01"),
        ("between 2024-03-01 and 2024-03-05", "2024-03-01", "2024-03-06"),
        ("since March", "2024-03-01", None),
        ("since 2024-03-02T09:30", "2024-03-02T09:30", None),
        ("after March", "2024-04-01", None),
        ("before 2024", None, "2024-01-01"),
        ("until yesterday", None, "2024-07-17"),
        ("上周", "2024-07-08", "2024-07-15"),
        (date(2024, 3, 2), "2024-03-02", "2024-03-03"),
        (("2024-03-01", date(2024, 3, 31)), "2024-03-01", "2024-04-01"),
        (["2024-03-01T09:00", datetime(2024, 3, 1, 12, tzinfo=UTC)], "2024-03-01T09:00", "2024-03-01T13:00"),
        ((datetime.fromisoformat("2024-03-01"), None), "2024-03-01", None),
        ((None, None), None, None),
    ],
)
def test_a_range_is_half_open_in_the_users_zone(value, start, end):
    assert parse_range(value, NOW) == (local(start) if start else EARLIEST, local(end) if end else LATEST)


@pytest.mark.parametrize(
    "value", ["", "soonish", "last week or so", "Feb 30", "2024-03-02T09:30", NOW, 7, ("a", "b"), (1, 2, 3), ({}, None)]
)
def test_a_range_that_is_not_understood_gets_examples(value):
    with pytest.raises(InputError, match=r"time_range=.*'last week'"):
        parse_range(value, NOW)


@pytest.mark.parametrize("value", [("2024-05-01", "2024-03-01"), ("2024-03-02", "2024-03-01"), "from 2023 to 2021"])
def test_a_reversed_range_is_refused(value):
    with pytest.raises(InputError, match="ends before it starts"):
        parse_range(value, NOW)
