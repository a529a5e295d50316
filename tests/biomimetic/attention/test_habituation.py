import json

import numpy as np
import pytest

from biomem._errors import InputError
from biomem.attention import Habituation


def shown(times, **options):
    habituation = Habituation(**options)
    for _ in range(times):
        habituation.show("faq", "We open at nine.")
    return habituation


def test_the_weight_falls_with_each_showing_until_it_is_skipped():
    assert [shown(n).weight("faq", "We open at nine.") for n in range(3)] == pytest.approx([1, 0.8, 0.64])
    assert [shown(n).skipped("faq", "We open at nine.") for n in (10, 11)] == [False, True]
    assert shown(2, rate=0.5, threshold=0.3).skipped("faq", "We open at nine.")
    assert shown(11).weight("faq", "We open at nine.", floor=0.35) == 0.35


def test_a_change_restores_the_weight_unless_that_is_off():
    habituation = shown(5)
    assert habituation.weight("faq", "We open at ten.") == 1
    habituation.show("faq", "We open at ten.")
    assert habituation.weight("faq", "We open at ten.") == 0.8
    assert shown(2, reset_on_change=False).weight("faq", "We open at ten.") == pytest.approx(0.64)


def test_many_weights_at_once():
    habituation = Habituation(rate=0.5)
    for key in (1, 2, 2):
        habituation.show(key)
    assert habituation.weights([1, 2, 3], floor=0.35).tolist() == [0.5, 0.35, 1]
    assert habituation.weights([1, 2], [0, 9]).tolist() == [0.5, 1]


def test_state_survives_json_and_holds_no_text():
    habituation = shown(2)
    habituation.show(np.int64(7), np.int64(1))
    stored = json.dumps(habituation.state())
    assert "nine" not in stored
    restored = Habituation.from_state(json.loads(stored), rate=0.5)
    assert (restored.weight("faq", "We open at nine."), restored.weight(7, 1)) == (0.25, 0.5)


def test_the_key_shown_longest_ago_goes_and_forgetting_leaves_nothing():
    habituation = Habituation(max_size=2)
    for key in (1, 2, 1, 3):
        habituation.show(key)
    assert habituation.weights([1, 2, 3]) == pytest.approx([0.64, 1, 0.8])
    habituation.forget([1, 3, 4])
    assert habituation.state() == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Habituation(rate=1.1), "rate is 1.1"),
        (lambda: Habituation(threshold=-1), "threshold is -1"),
        (lambda: Habituation().show((1, 2)), "key is a tuple"),
        (lambda: Habituation().show(1, b"x"), "fingerprint is a bytes"),
        (lambda: Habituation().weights([1], []), "one for each key"),
        (lambda: Habituation.from_state([[1]]), "not what"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
