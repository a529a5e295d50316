import itertools
import math

import numpy as np
import pytest

from biomem._errors import InputError
from biomem._results import Level
from biomem.attention import Decay, Gradient, Importance, Spotlight, Tier

ODD = [-math.inf, -1e308, -1, 0, 1e-300, 0.5, 1, 7, 1e308, math.inf, math.nan]


def test_importance_is_the_weighted_mean():
    signals = {"surprise": 0.5, "relevance": 1.0, "decay": 0.2, "habituation": 0.0}
    assert Importance()(**signals) == pytest.approx(0.52)
    assert Importance(surprise=2, relevance=2, decay=0, habituation=0)(**signals) == pytest.approx(0.75)
    assert type(Importance()(**signals)) is float


def test_importance_mixes_arrays_and_numbers():
    assert Importance()(surprise=np.array([0, 1]), relevance=0.5) == pytest.approx([0.3, 0.9])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_input_takes_a_score_outside_0_to_1():
    a, b, c = np.array(list(itertools.product(ODD, repeat=3))).T
    results = [Importance(surprise=w, relevance=w)(surprise=a, relevance=b, decay=c) for w in (0.5, 1e308)]
    results += [Decay(half_life_hours=h).retention(a, importance=b, uses=c) for h in (1e-300, 168, 1e308)]
    for scores in results:
        assert ((scores >= 0) & (scores <= 1)).all()


def test_a_level_starts_at_its_threshold():
    scores = [1, 0.75, 0.749, 0.5, 0.499, 0.2, 0.199, -1, math.nan]
    levels = [Level.FULL] * 2 + [Level.CHUNKS] * 2 + [Level.SUMMARY] * 2 + [Level.DROPPED] * 3
    assert all(Gradient().level(score) is level for score, level in zip(scores, levels, strict=True))
    assert Gradient().level(np.array(scores)) == levels
    assert Gradient(full=0.3, chunks=0.3, summary=0).level(np.array([0.3, 0.29, 0])) == ["FULL", "SUMMARY", "SUMMARY"]


@pytest.mark.parametrize(("tier", "hours"), list(zip(Tier, [168, 48, 72, 336, 720], strict=True)))
def test_each_tier_halves_at_its_half_life_which_the_setting_scales(tier, hours):
    assert Decay().retention(hours, tier=tier) == pytest.approx(0.5)
    assert Decay(half_life_hours=84).retention(hours, tier=tier) == pytest.approx(0.25)


def test_importance_and_use_slow_decay():
    assert Decay().retention(336, importance=1) == pytest.approx(0.5)
    assert Decay().retention(168 * (1 + 0.1 * math.log(10)), uses=9) == pytest.approx(0.5)


def test_decay_takes_arrays_and_spares_future_and_unknown_times():
    ages, tiers = np.array([48, 72, -5, math.nan]), np.array([1, 2, 0, 0], np.uint8)
    assert Decay().retention(ages, tier=tiers) == pytest.approx([0.5, 0.5, 1, 1])
    assert Decay().retention(np.array([]), tier=np.array([])).shape == (0,)


def test_the_focus_is_the_best_relevant_few():
    scores = [0.1, 0.9, math.nan, 0.5, 0.9, 0]
    assert Spotlight().focus(scores) == [1, 4, 3]
    assert Spotlight(focus_count=9).focus(scores) == [1, 4, 3, 0]
    assert Spotlight().focus(scores, floor=0.6) == [1, 4]
    assert Spotlight(focus_count=0).focus(scores) == Spotlight().focus([]) == []


def test_the_caps_stay_inside_the_budget():
    assert [Spotlight().caps(budget) for budget in (500, 3000, 9000)] == [(500, 500), (3000, 2000), (4000, 2000)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Importance(surprise=0, relevance=0, decay=0, habituation=0), "all 0"),
        (lambda: Importance(decay=-1), "decay weight is -1"),
        (lambda: Importance(surprise=math.nan), "surprise weight is nan"),
        (lambda: Importance()(surprise="high", relevance=1), "surprise is 'high'"),
        (lambda: Importance()(surprise=np.ones(2), relevance=np.ones(3)), "differ in shape"),
        (lambda: Gradient(full=0.4), "out of order"),
        (lambda: Gradient(full=75), "from 0 to 1"),
        (lambda: Gradient().level(None), "score is None"),
        (lambda: Decay(half_life_hours=0), "above 0"),
        (lambda: Decay().retention(1, tier=5), "use a Tier"),
        (lambda: Decay().retention(1, tier=-1), "use a Tier"),
        (lambda: Decay().retention(1, tier="working"), "use a Tier"),
        (lambda: Spotlight(focus_count=1.5), "whole number"),
        (lambda: Spotlight().caps(-1), "budget is -1"),
        (lambda: Spotlight().focus(0.5), "one score for each"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
