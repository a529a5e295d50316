"""Each mechanism's setting, written in `.env`, changes what `Memory` does."""

import re
from collections import Counter
from pathlib import Path

import pytest

from biomem import Level, Mode, SettingsError
from biomem._settings import _Mechanisms

QUESTION = "What did I tell you about my marathon training and my knee?"
PERSONA = "You are Fern. You like heritage tomatoes. You speak briefly. You avoid chemicals. You give metric units."
FAQ = "Q: When do the gates open?\nA: At seven. They close at dusk.\n\nQ: May I bring a dog?\nA: Yes. Use a lead."
ANALYTICAL = "Explain step by step why this function raises a KeyError."
CREATIVE = "Brainstorm some playful names for a bakery."
CHAT = "My brother is coming over on Sunday."
NO_INSTRUCTIONS = "BIOMEM_INSTRUCTIONS_ENABLED=false"


def signals(context, text=""):
    return next(c.signals for c in context.explain().candidates if text in c.text and "decay" in c.signals)


def levels(context):
    return Counter(item.level for item in context.items)


def background(context, role):
    return [item for item in context.items if item.record.role == role]


def test_every_setting_of_a_mechanism_is_tried_here():
    source = Path(__file__).read_text()
    assert [name for name in _Mechanisms.model_fields if f"{name.upper()}=" not in source] == []


@pytest.mark.parametrize(
    ("line", "signal"),
    [
        ("IMPORTANCE_WEIGHT_SURPRISE=1000", "surprise"),
        ("IMPORTANCE_WEIGHT_RELEVANCE=1000", "relevance"),
        ("IMPORTANCE_WEIGHT_DECAY=1000", "decay"),
        ("IMPORTANCE_WEIGHT_HABITUATION=1000", "habituation"),
    ],
)
def test_a_weight_draws_importance_to_its_signal(configured, line, signal):
    usual, weighted = (signals(configured(*lines).context(QUESTION), "knee") for lines in ([], [line]))
    assert weighted["importance"] == pytest.approx(weighted[signal], abs=0.01)
    assert usual["importance"] != pytest.approx(usual[signal], abs=0.01)


def test_the_weights_decide_which_of_two_matches_leads(configured, clock):
    def best(*lines):
        memory = configured(*lines, empty=True)
        memory.add("The ferry leaves from pier 4.", at="2020-01-01", session="a", metadata={"prediction_error": 1})
        memory.add("The ferry leaves from pier 9.", at=clock(), session="b", metadata={"prediction_error": 0})
        return memory.recall("Which pier does the ferry leave from?")[0].record.text

    assert "pier 4" in best("IMPORTANCE_WEIGHT_SURPRISE=1000")
    assert "pier 9" in best("IMPORTANCE_WEIGHT_DECAY=1000")


def test_the_thresholds_move_items_between_levels(configured):
    def shown(*lines):
        return levels(configured(NO_INSTRUCTIONS, "PROCESSING_MODES_ENABLED=false", *lines).context(QUESTION))

    usual = shown()
    assert set(usual) == {Level.FULL, Level.CHUNKS, Level.SUMMARY}
    assert shown("GRADIENT_THRESHOLD_FULL=0.5")[Level.FULL] > usual[Level.FULL]
    assert shown("GRADIENT_THRESHOLD_CHUNKS=0.2")[Level.SUMMARY] < usual[Level.SUMMARY]
    assert shown("GRADIENT_THRESHOLD_SUMMARY=0.5").total() < usual.total()


def test_ranking_by_importance_makes_it_the_score(configured):
    candidates = configured("BIOMEM_RANKING=importance").context(QUESTION).explain().candidates
    shown = [c for c in candidates if c.level != Level.DROPPED and c.score]
    assert len(shown) > 3
    assert [c.score for c in shown] == pytest.approx([c.signals["importance"] for c in shown], abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "lines", "seconds", "loads"),
    [
        ("persona", [], 86_000, 1),
        ("persona", [], 86_401, 2),
        ("persona", ["CONTEXT_CACHE_PERSONA_TTL=10"], 11, 2),
        ("persona", ["CONTEXT_CACHE_PERSONA_TTL=0"], 0, 2),
        ("faq", [], 3_599, 1),
        ("faq", [], 3_601, 2),
        ("faq", ["CONTEXT_CACHE_FAQ_TTL=10"], 11, 2),
        ("persona", ["CONTEXT_CACHE_ENABLED=false"], 0, 2),
    ],
)
def test_a_loader_runs_again_when_its_time_is_up(configured, clock, kind, lines, seconds, loads):
    memory, calls = configured(*lines, empty=True), []
    memory.set_background("b", lambda: calls.append(1) or PERSONA, kind=kind)
    memory.context("Hello")
    clock.pass_(seconds=seconds)
    memory.context("Hello")
    assert len(calls) == loads


@pytest.mark.parametrize(
    ("lines", "seconds", "hits"),
    [([], 299, 1), ([], 301, 0), (["CONTEXT_CACHE_MEMORY_TTL=5"], 6, 0), (["CONTEXT_CACHE_MAX_SIZE=1"], 0, 0)],
)
def test_a_ranking_is_cached_for_a_time_and_under_a_bound(configured, clock, lines, seconds, hits):
    from biomem.admin._statistics import statistics

    memory = configured(*lines)
    first = memory.context(QUESTION)
    memory.context("Where do I live?")
    clock.pass_(seconds=seconds)
    assert memory.context(QUESTION).text == first.text
    counted = statistics(memory._view)
    assert (counted.cache_hits, counted.cache_misses) == (hits, 3 - hits)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], "FULL FULL CHUNKS CHUNKS SUMMARY"),
        (["HABITUATION_DECAY_RATE=0.4"], "FULL SUMMARY SUMMARY SUMMARY SUMMARY"),
        (["CONTEXT_HABITUATION_ENABLED=false"], "FULL FULL FULL FULL FULL"),
    ],
)
def test_a_persona_steps_down_as_it_is_repeated(configured, lines, expected):
    memory = configured(*lines, empty=True)
    memory.set_background("fern", PERSONA)
    shown = [background(memory.context("Hello", session="s"), "persona")[0].level for _ in range(5)]
    assert " ".join(shown) == expected


@pytest.mark.parametrize(("lines", "turns"), [([], 11), (["HABITUATION_THRESHOLD=0.6"], 3)])
def test_an_faq_is_skipped_under_the_threshold(configured, lines, turns):
    memory = configured(*lines, empty=True)
    memory.set_background("rules", FAQ, kind="faq")
    shown = [bool(background(memory.context(ANALYTICAL, session="s"), "faq")) for _ in range(13)]
    assert shown == [True] * turns + [False] * (13 - turns)


@pytest.mark.parametrize(("lines", "level"), [([], Level.FULL), (["HABITUATION_RESET_ON_CHANGE=false"], Level.SUMMARY)])
def test_a_change_restores_a_persona(configured, lines, level):
    memory = configured(*lines, empty=True)
    memory.set_background("fern", PERSONA)
    for _ in range(6):
        memory.context("Hello", session="s")
    memory.set_background("fern", f"{PERSONA} You now keep bees.")
    assert background(memory.context("Hello", session="s"), "persona")[0].level == level


def test_the_focus_is_the_top_few(configured):
    def focus(*lines):
        return configured(*lines).context(QUESTION).explain().focus

    assert len(focus()) == 3
    assert focus("SPOTLIGHT_FOCUS_COUNT=1") == focus()[:1]
    assert focus("ATTENTION_SPOTLIGHT_ENABLED=false") == ()


def test_the_focus_is_shortened_last(configured):
    """Equal matches, each with an aside that only the spotlight has a reason to keep."""
    aside = "Nobody could remember where Aunt Morag had put her knitting patterns, or why the kitchen smelled of jam."

    def shown(*lines):
        memory = configured("SEMANTIC_CHUNKING_ENABLED=false", *lines, empty=True)
        for i in range(6):
            memory.add(f"The ferry to Skye was {i + 12} minutes late. {aside}", session=str(i))
        return [aside in item.text for item in memory.context("How late was the ferry to Skye?", budget=200).items]

    focused, even = shown(), shown("ATTENTION_SPOTLIGHT_ENABLED=false")
    assert focused[:3] == [True] * 3
    assert sum(even) < 3
    assert len(even) > len(focused)


def test_the_two_budgets_cap_full_and_shortened_text(configured):
    def tokens(*lines):
        context = configured(NO_INSTRUCTIONS, "BIOMEM_PROFILE_SHARE=0", *lines).context(QUESTION)
        cost, sums = {c.id: c.tokens for c in context.explain().candidates}, Counter()
        for item in context.items:
            sums["full" if item.text == item.record.text else "shortened"] += cost[item.record.id]
        return sums

    assert 0 < tokens("SPOTLIGHT_TOKEN_BUDGET=50")["full"] <= 50 < tokens()["full"]
    assert 0 < tokens("PERIPHERY_TOKEN_BUDGET=50")["shortened"] <= 50 < tokens()["shortened"]
    assert tokens("PERIPHERY_TOKEN_BUDGET=50", "ATTENTION_SPOTLIGHT_ENABLED=false")["shortened"] > 50


def test_modes_can_be_switched_off_or_made_stricter(configured):
    def modes(*lines):
        memory = configured(*lines, empty=True)
        return [memory.context(text).mode for text in (ANALYTICAL, CREATIVE, CHAT)]

    assert modes() == [Mode.ANALYTICAL, Mode.CREATIVE, Mode.CONVERSATIONAL]
    assert modes("PROCESSING_MODES_ENABLED=false") == modes("MODE_DETECTION_THRESHOLD=1") == [Mode.CONVERSATIONAL] * 3


@pytest.mark.parametrize(
    ("few", "many", "text"),
    [
        (
            "ANALYTICAL_HISTORY_LIMIT=1",
            "ANALYTICAL_HISTORY_LIMIT=30",
            "Explain step by step why my knee hurts when I run.",
        ),
        (
            "CREATIVE_HISTORY_LIMIT=1",
            "CREATIVE_HISTORY_LIMIT=30",
            "Brainstorm playful names for my marathon running club.",
        ),
        ("CONVERSATIONAL_HISTORY_LIMIT=1", "CONVERSATIONAL_HISTORY_LIMIT=30", QUESTION),
    ],
)
def test_a_history_limit_keeps_turns_ahead_of_recall(configured, few, many, text):
    history = [
        {"role": role, "content": f"Invoice {i} lists {i + 2} crates of bolts."}
        for i in range(60)
        for role in ("user", "assistant")
    ]

    def kept(line):
        asked = [*history, {"role": "user", "content": text}]
        return len(configured(line).assemble(asked, session="s", budget=1000, advance=False).messages)

    assert kept(many) > kept(few) + 4


def test_decay_follows_the_half_life(configured, clock):
    def retention(*lines):
        memory = configured(*lines, empty=True)
        memory.add("The ferry leaves from pier 4.", at=clock().timestamp() - 7 * 86400)
        return signals(memory.context("Which pier does the ferry leave from?"))["decay"]

    usual = retention()
    assert 0 < usual < 1
    assert retention("DECAY_HALF_LIFE_HOURS=84") == pytest.approx(usual**2, abs=1e-3)
    assert retention("MEMORY_DECAY_ENABLED=false") == 1


def test_chunking_shows_a_repeat_once(configured):
    def shown(*lines):
        memory = configured(*lines, empty=True)
        for day in ("2025-01-02", "2025-03-04", "2025-05-06"):
            memory.add("The greenhouse roof leaks by the door.", at=day, session=day)
        memory.add("The greenhouse roof leaks by the window.", at="2025-06-07")
        return memory.context("Where does the greenhouse leak?").text

    assert "user (said 3 times, 2025-01-02, 2025-03-04, 2025-05-06): The greenhouse roof leaks by the door." in shown()
    assert re.findall(r"door|window", shown()) == ["door", "window"]
    assert shown("SEMANTIC_CHUNKING_ENABLED=false").count("door") == 3


def test_groups_follow_the_threshold_and_the_size(configured):
    def grouped(*lines):
        memory = configured(*lines, empty=True)
        for bed in range(1, 5):
            memory.add(f"I planted garlic in bed {bed}.", session=str(bed))
        return [c.group for c in memory.context("Where did I plant garlic?").explain().candidates if c.group]

    assert grouped() == ["planted garlic bed"] * 4
    assert len(grouped("MAX_CHUNK_SIZE=3")) == 3
    assert grouped("CHUNK_SIMILARITY_THRESHOLD=0.999") == []


def test_working_memory_is_what_answers_a_follow_up(configured):
    def again(*lines):
        memory = configured(*lines)
        memory.context("What was the booking reference for the train to Edinburgh?", session="s")
        return memory.context("Can you tell me more about that?", session="s").text

    assert "KQ7-4418-TW" in again()
    assert "KQ7-4418-TW" not in again("BIOMEM_WORKING_MEMORY_ENABLED=false")


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ([f"IMPORTANCE_WEIGHT_{name}=0" for name in ("SURPRISE", "RELEVANCE", "DECAY", "HABITUATION")], "all 0"),
        (["IMPORTANCE_WEIGHT_DECAY=-1"], "IMPORTANCE_WEIGHT_DECAY"),
        (["GRADIENT_THRESHOLD_SUMMARY=0.9"], "out of order"),
    ],
)
def test_impossible_settings_are_refused(configured, lines, named):
    with pytest.raises(SettingsError, match=named):
        configured(*lines, empty=True)


def test_decay_ends_a_passing_circumstance_for_advice_but_not_for_the_past(configured):
    def sent(question, at, *lines):
        memory = configured(*lines, empty=True)
        memory.add("I'm in Madrid for a conference until Thursday.", at=at)
        return "Madrid" in memory.context(question, now="2025-09-06").text

    advice = "Where should I go for a walk this evening?"
    assert sent(advice, "2025-09-04")
    assert not sent(advice, "2025-03-04")
    assert sent(advice, "2025-03-04", "MEMORY_DECAY_ENABLED=false")
    assert sent("Where was my conference?", "2025-03-04")


def test_a_remark_gets_few_records(configured):
    def recalled(*lines):
        memory = configured(*lines, empty=True)
        for i in range(20):
            memory.add(f"The walk to mile {i} was muddy.", session=str(i))
        return len(memory.context("I had a lovely walk this morning.").items)

    assert recalled() <= 8 < recalled("PROCESSING_MODES_ENABLED=false")
