import json
import math
import random

import numpy as np
import pytest

from biomem._errors import InputError
from biomem.attention import Heat, WorkingMemory


def idle(memory, turns):
    for _ in range(turns):
        memory.advance({}, topic_changed=True)


def discussed(turns, activations):
    memory = WorkingMemory()
    for turn in range(turns):
        assert memory.advance(activations, source=100 + turn) is None
    return memory


def test_activation_and_mention_raise_pressure():
    memory = WorkingMemory()
    memory.advance({1: 1, 2: 0.25, 4: math.nan, 5: -1, 6: 9}, mentioned=[3])
    assert [memory.pressure(key) for key in range(1, 7)] == [0.6, 0.15, 0.9, 0, 0, 0.6]
    assert [memory.heat(key) for key in (1, 2, 3)] == [Heat.WARM, Heat.COLD, Heat.HOT]
    assert list(memory.active()) == [3, 1, 6]


def test_pressure_flows_one_hop_along_links():
    memory = WorkingMemory()
    memory.advance({1: 1, 5: 1}, links={1: [2, 1], 2: [3], 5: {6: 0.5}})
    assert [memory.pressure(key) for key in (1, 2, 3, 6)] == [0.6, 0.09, 0, 0.045]


def test_a_basin_deepens_while_hot_and_slows_the_fading():
    shallow, deep = discussed(1, {1: 1}), discussed(6, {1: 1})
    assert (shallow.depth(1), deep.depth(1)) == (1, 2.5)
    idle(shallow, 1)
    idle(deep, 1)
    assert (shallow.pressure(1), deep.pressure(1)) == pytest.approx((0.6 * 0.85, 0.85**0.4), abs=1e-4)
    idle(deep, 4)  # Eight hot turns in all, then two that aren't.
    assert deep.depth(1) == pytest.approx(1 + 1.5 * 4 / 5)


def test_strong_activations_count_again_unless_the_topic_changed():
    same, changed = discussed(1, {1: 0.5, 2: 0.3}), discussed(1, {1: 0.5, 2: 0.3})
    assert same.carried() == {1: 0.3}
    same.advance({})
    changed.advance({}, topic_changed=True)
    assert (same.pressure(1), changed.pressure(1)) == pytest.approx((0.3 * 0.85 + 0.6 * 0.3, 0.3 * 0.85))
    assert same.carried() == changed.carried() == {}


def test_the_lighthouse_brings_back_one_sunken_item_a_turn_and_each_rarely():
    memory = WorkingMemory()
    memory.advance({1: 1, 2: 1, 3: 1}, important=[1, 2])
    seen = {}
    for _ in range(125):
        idle(memory, 1)
        assert memory.lighthouse(lambda key: False) is None
        if (key := memory.lighthouse()) is not None:
            seen[memory.turn] = key
            assert memory.pressure(key) == memory.history()[memory.turn][key] == 0.55
            assert memory.lighthouse() is None
    assert seen == {17: 1, 18: 2, 117: 1, 118: 2}


def test_a_resolution_lowers_tension_and_closes_its_own_topic_s_questions():
    memory = WorkingMemory()
    for source in (1, 2, 3, 3):
        memory.advance({}, source=source, question=True, topic_changed=source == 2)
    assert (memory.tension, memory.open_questions) == (0.45, (1, 2, 3))
    memory.advance({}, resolved=True)
    assert (memory.tension, memory.open_questions) == (0.15, (1,))
    memory.advance({}, resolved=True)
    assert (memory.tension, memory.open_questions) == (0, ())


def test_a_resolved_topic_crystallizes_once():
    memory = discussed(3, {1: 0.4, 2: 1, 3: 0.1})
    crystal = memory.advance({}, source=103, resolved=True)
    assert (crystal.items, crystal.sources) == ((2, 1), (100, 101, 102, 103))
    assert (crystal.first_turn, crystal.last_turn, crystal.resolved) == (1, 4, True)
    assert memory.advance({}, topic_changed=True) is None


def test_a_changed_topic_crystallizes_without_the_new_turn():
    crystal = discussed(30, {1: 1, 2: 1}).advance({9: 1}, source=130, topic_changed=True)
    assert (crystal.items, crystal.sources) == ((1, 2), (100, *range(111, 130)))
    assert (crystal.last_turn, crystal.resolved) == (30, False)


@pytest.mark.parametrize(("turns", "activations"), [(2, {1: 1, 2: 1}), (5, {1: 1}), (5, {1: 0.25, 2: 0.25})])
def test_too_short_too_few_or_too_weak_does_not_crystallize(turns, activations):
    assert discussed(turns, activations).advance({}, resolved=True) is None


def test_forgetting_leaves_no_trace():
    memory = WorkingMemory()
    for _ in range(4):
        memory.advance({777001: 1, 2: 1}, important=[777001, 777003], source=777002, question=True)
    assert memory.lighthouse() == 777003
    memory.forget([777001, 777002, 777003])
    assert "77700" not in json.dumps(memory.state())
    assert (memory.tension, memory.history()[4]) == (0, {2: 1})
    assert memory.advance({}, resolved=True) is None


def test_a_restart_changes_nothing_and_the_state_stays_bounded():
    chance = random.Random(4)
    kept, restarted = WorkingMemory(max_size=16), WorkingMemory(max_size=16)
    for turn in range(400):
        keys = np.array(chance.sample(range(turn, turn + 20), 10))
        activations = {key: np.float32(chance.random()) for key in keys}
        options = {name: chance.random() < 0.15 for name in ("question", "resolved", "topic_changed")}
        options |= {"mentioned": keys[:1], "important": keys[1:2], "links": {keys[0]: keys[5:] + 1}, "source": turn}
        assert kept.advance(activations, **options) == restarted.advance(activations, **options)
        assert kept.lighthouse() == restarted.lighthouse()
        stored = json.dumps(restarted.state())
        restarted = WorkingMemory.from_state(json.loads(stored), max_size=16)
        assert restarted.state() == kept.state()
        assert len(stored) < 7000
        assert all(0 <= value <= 1 for value in (kept.tension, *kept.active().values()))
    assert list(kept.history()) == list(range(351, 401))


@pytest.mark.parametrize(
    "options", [{"activations": {"a": 1}}, {"activations": {1: "x"}}, {"mentioned": 3}, {"links": [1]}, {"source": "m"}]
)
def test_bad_input_changes_nothing(options):
    memory = discussed(2, {1: 1})
    before = memory.state()
    with pytest.raises(InputError, match="whole numbers"):
        memory.advance(**{"activations": {}} | options)
    assert memory.state() == before


@pytest.mark.parametrize("state", [None, {}, WorkingMemory().state() | {"format": 2}])
def test_a_foreign_state_is_refused(state):
    with pytest.raises(InputError, match="not what"):
        WorkingMemory.from_state(state)
