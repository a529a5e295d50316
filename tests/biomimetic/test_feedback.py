"""Feedback moves a record and the user's weights, within bounds, and for that user alone."""

import asyncio
import json
from datetime import timedelta

import pytest
import sqlalchemy as sa

from biomem import InputError
from tests.conftest import NOW

ASKED = "Where is the spare key?"
PLACES = ("shed", "garage", "kitchen", "cellar")


def fill(memory):
    for place in PLACES:
        memory.add(f"One spare key hangs in the {place}.", id=place, session=place)
    return memory


def order(memory, query=ASKED):
    return [hit.record.id for hit in memory.recall(query)]


def moved(memory, signal="feedback", query=ASKED):
    return {c.id: c.signals[signal] for c in memory.context(query).explain().candidates if c.signals.get(signal)}


def exported(memory, tmp_path):
    memory.admin.export(tmp_path / "memory.jsonl")
    return (tmp_path / "memory.jsonl").read_text()


def verdicts(memory, tmp_path):
    lines = map(json.loads, exported(memory, tmp_path).splitlines())
    return [line["metadata"]["feedback"] for line in lines if "feedback" in line.get("metadata", ())]


@pytest.fixture
def ann(words):
    return fill(words.for_user("ann"))


def test_a_record_moves_and_another_process_sees_it(ann, open_memory):
    other = open_memory(embedder="none").for_user("ann")
    first, second, *_ = before = order(other)
    ann.feedback(first, useful=False)
    asyncio.run(ann.afeedback(second, useful=True))
    assert order(other)[0] == second
    assert sorted(order(other)) == sorted(before)
    assert all(f"feedback called it {word}" in str(other.context(ASKED).explain()) for word in ("useful", "wrong"))
    assert (ann.count(), len(ann.records().records), sorted(order(ann, ""))) == (4, 4, sorted(PLACES))
    assert not ann.admin.check().problems


def test_a_repeat_changes_nothing_and_the_opposite_replaces(ann, tmp_path):
    ann.feedback("shed", useful=True, query="Which key is in the shed?")
    once = exported(ann, tmp_path)
    for query in ("Which key is in the shed?", None, "Is it in the garage?"):
        ann.feedback("shed", useful=True, query=query)
    assert exported(ann, tmp_path) == once
    ann.feedback("shed", useful=False)
    assert [(v["useful"], v["step"]) for v in verdicts(ann, tmp_path)] == [(False, {})]
    assert moved(ann)["shed"] < 0


def test_the_weights_carry_over_to_other_records_and_keep_no_query(words, tmp_path):
    for thing in ("kettle", "ladder", "bicycle"):
        for role in ("user", "assistant"):
            words.add(f"The {thing} needs a repair.", role=role, id=f"{role} {thing}", session=f"{role} {thing}")
    words.feedback("assistant kettle", useful=True)
    assert moved(words, "feedback_weights", "ladder repair") == {}
    words.feedback("assistant kettle", useful=True, query="kettle repair zanzibar")
    learned = moved(words, "feedback_weights", "ladder repair")
    assert 0 < learned["assistant ladder"] - learned["user ladder"] < 0.2
    assert "zanzibar" not in exported(words, tmp_path)


def test_edited_steps_stay_within_bounds_and_unknown_signals_are_ignored(words, open_memory, tmp_path):
    words.add_messages([{"role": "user", "content": f"Key {n}{' is spare' * n}.", "id": str(n)} for n in range(30)])
    for n in range(30):
        words.feedback(str(n), useful=True)
    step = {"long": 1.0, "match": 1.0, "related_words": 1e300, "short": "much", "retired": 1.0}
    edited = exported(words, tmp_path).replace('"step": {}', f'"step": {json.dumps(step)}')
    (tmp_path / "memory.jsonl").write_text(edited)
    other = open_memory("other", embedder="none")
    other.admin.import_(tmp_path / "memory.jsonl")
    assert max(map(abs, moved(other, "feedback_weights").values())) == 1


def test_a_superseded_value_never_leads_its_correction(memory):
    for month, town in enumerate(("Porto", "Lisbon", "Oslo"), 1):
        memory.add(f"I {'live in' if month == 1 else 'moved to'} {town}.", id=town, at=f"2025-0{month}-01")
    for town in ("Porto", "Lisbon", "Oslo"):
        memory.feedback(town, useful=town != "Oslo", query="Where do I live?")
    assert order(memory, "Where do I live?")[0] == memory.context("Where do I live?").items[0].record.id == "Oslo"


@pytest.mark.parametrize("sections", [1, 3])
def test_a_library_record_moves_for_one_user_until_its_text_changes(words, sections):
    def manual(place):
        filler = " ".join(f"Rule {n} is about parking." for n in range(40))
        return f"# Keys\n\nOne spare key hangs in the {place}." + f"\n\n# Cars\n\n{filler}" * (sections - 1)

    library = words.library("house")
    places = {library.add_document(manual(place), source=place).id: place for place in PLACES[:2]}
    ann, bob = (words.for_user(name, libraries=["house"]) for name in ("ann", "bob"))
    first, second = order(ann)
    ann.feedback(first, useful=False, query=ASKED)
    assert (order(ann), order(bob), order(library)) == ([second, first], [first, second], [first, second])
    library.add_document(manual("attic"), source=places[first])
    assert moved(ann) == {}


def test_what_is_given_outside_any_scope_reaches_all(ann, words, tmp_path):
    shop, gym, every = (words.for_user("ann", scope=scope) for scope in ("shop", "gym", "*"))
    gym.add("One spare key hangs in the sauna.", id="sauna")
    shop.feedback("shed", useful=False)
    shop.feedback("cellar", useful=True)
    ann.feedback("shed", useful=True)
    every.feedback("sauna", useful=True)
    assert [{name: shift > 0 for name, shift in moved(view).items()} for view in (ann, shop, gym)] == [
        {"shed": True},
        {"shed": False, "cellar": True},
        {"shed": True, "sauna": True},
    ]
    gym.forget_all()
    assert ann.forget("shed") == 1
    assert [verdict["record"] for verdict in verdicts(ann, tmp_path)] == ["cellar"]


def test_it_comes_back_on_import_and_goes_with_the_user(ann, words, open_memory, tmp_path):
    ann.feedback("shed", useful=True, query="Is the spare key in the shed?")
    words.for_user("ann", scope="shop").feedback("garage", useful=False, query=ASKED)
    exported(ann, tmp_path)
    other = open_memory("other", embedder="none")
    other.admin.import_(tmp_path / "memory.jsonl")
    for signal in ("feedback", "feedback_weights"):
        there, here = other.for_user("default", scope="shop"), words.for_user("ann", scope="shop")
        assert moved(there, signal, "Is a key in the shed?") == moved(here, signal, "Is a key in the shed?") != {}
    assert ann.forget_all() == 4
    assert (verdicts(ann, tmp_path), moved(fill(ann))) == ([], {})
    ann.feedback("shed", useful=True)
    assert list(moved(ann)) == ["shed"]


def test_it_ends_with_its_record_and_rests_while_that_is_hidden(open_memory, tmp_path):
    times = [NOW]
    memory = fill(open_memory(embedder="none", clock=lambda: times[-1]))
    memory.add("One spare key hangs in the tent.", id="tent", expires=timedelta(days=1))
    for place in (*PLACES, "tent"):
        memory.feedback(place, useful=True, query=f"Is the key in the {place}?")
    assert memory.forget(where={"session": "shed"}) == 1
    memory.update("garage", text="One spare key hangs in the loft.")
    memory.hide("kitchen")
    memory.hide("cellar")
    times.append(NOW + timedelta(days=2))
    assert moved(memory) == moved(memory, "feedback_weights") == {}
    memory.unhide("cellar")
    assert list(moved(memory)) == ["cellar"]
    assert [verdict["record"] for verdict in verdicts(memory, tmp_path)] == ["kitchen", "cellar"]


def test_what_cannot_be_judged_is_refused(ann, words, tmp_path):
    ann.hide("cellar")
    for view, name, options, cause in [
        (ann, "absent", {}, "no record"),
        (ann, "cellar", {}, "hidden"),
        (words.for_user("bob"), "shed", {}, "no record"),
        (words.for_user("ann", where={"session": "garage"}), "shed", {}, "no record"),
        (words.for_user("ann", access="read"), "shed", {}, "access='read'"),
        (words.for_user("ann", access="none"), "shed", {}, "access='none'"),
        (ann, "shed", {"useful": "no"}, "True or False"),
        (ann, "shed", {"query": 7}, "query must be a string"),
    ]:
        with pytest.raises(InputError, match=cause):
            view.feedback(name, **{"useful": True, **options})
    assert verdicts(ann, tmp_path) == []


def test_reading_it_takes_no_further_query(ann):
    def queries():
        ann.context(ASKED)
        seen = []
        sa.event.listen(sa.Engine, "before_cursor_execute", listener := lambda *given: seen.append(given[2]))
        ann.context("Where is one spare key?")
        sa.event.remove(sa.Engine, "before_cursor_execute", listener)
        return seen

    before = queries()
    ann.feedback("shed", useful=True, query=ASKED)
    assert queries() == before != []


def test_it_outlasts_consolidation_and_a_reindex(open_memory):
    memory = open_memory()
    for place in PLACES:
        memory.add(f"One spare key hangs in the {place}.", id=place, at="2020-01-01")
    memory.feedback("shed", useful=False, query=ASKED)
    memory.consolidate()
    memory.admin.reindex()
    assert (list(moved(memory)), list(memory.admin.check().problems)) == (["shed"], [])
