"""`BiomemStore`, against LangGraph's own store."""

import random
from datetime import timedelta

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from biomem import InputError
from biomem.adapters.langchain import BiomemStore
from tests.adapters.langchain.support import agent_for, calls, on, says
from tests.conftest import NOW

LABELS, KEYS = ["a", "b", "a/b", "ü"], ["k", "K", "b/k", "", "1"]
FILTERS = [None, {}, {"n": 1}, {"n": {"$gt": 1}}, {"n": {"$gte": 1, "$lt": 3}}, {"n": {"$ne": 2}}, {"n": {"$lte": "1"}}]
FILTERS += [{"deep": {"ok": True}}, {"tags": ["x"]}, {"tags": {"$eq": []}, "n": 0}, {"absent": None}, {"n": {"x": 1}}]


def listed(items):
    return sorted((item.namespace, item.key, repr(item.value)) for item in items if item)


@pytest.mark.parametrize("seed", range(3))
def test_seeded_operations_give_what_the_in_memory_store_gives(plain, seed):
    rng, ours, theirs = random.Random(seed), BiomemStore(memory=plain), InMemoryStore()

    def path(least=1, labels=LABELS):
        return tuple(rng.choices(labels, k=rng.randint(least, 2)))

    def write():
        value = {"n": rng.randrange(4), "deep": {"ok": rng.random() < 0.5, "z": None}, "tags": ["x"] * rng.randrange(2)}
        return PutOp(path(), rng.choice(KEYS), value if rng.random() < 0.7 else None, rng.choice([None, False, ["n"]]))

    for _ in range(50):
        writes = [write() for _ in range(rng.randint(1, 4))]
        ops = [*writes, *(GetOp(op.namespace, op.key) for op in writes)]
        assert listed(ours.batch(ops)) == listed(theirs.batch(ops))
        prefix, wanted = path(0), rng.choice(FILTERS)
        found = ours.search(prefix, filter=wanted, limit=1000)
        assert listed(found) == listed(theirs.search(prefix, filter=wanted, limit=1000))
        assert listed(ours.search(prefix, filter=wanted, limit=2, offset=1)) == listed(found[1:3])
        # The in-memory store goes on listing a namespace that is empty, so it is compared in a fresh copy.
        fresh = InMemoryStore()
        fresh.batch([PutOp(item.namespace, item.key, item.value) for item in theirs.search((), limit=1000)])
        options = {"prefix": path(0, [*LABELS, "*"]), "suffix": path(0, [*LABELS, "*"])[:1]}
        options |= {"max_depth": rng.choice([None, 1]), "offset": rng.randrange(2), "limit": rng.choice([2, 100])}
        assert ours.list_namespaces(**options) == fresh.list_namespaces(**options)
    assert len(ours.search((), limit=1000)) > 20


async def test_a_query_ranks_by_meaning_in_the_indexed_fields_and_lasts_a_restart(open_memory):
    with open_memory(user="alice") as memory:
        store = BiomemStore(memory=memory, fields=["text"])
        await store.aput(("notes",), "hidden", {"text": "I adore pizza."}, index=False)
        await store.aput(("notes",), "job", {"text": "I repair violins.", "other": "favourite meal to eat"})
        await store.aput(("notes",), "food", {"dish": "I adore lasagne."}, index=["dish"])
    found = await BiomemStore(memory=open_memory(user="alice")).asearch(("notes",), query="favourite meal to eat")
    assert [item.key for item in found] == ["food", "job", "hidden"]
    assert (1 >= found[0].score > found[1].score, found[2].score) == (True, None)


def test_with_no_embedder_a_query_ranks_by_words(plain):
    store = BiomemStore(memory=plain)
    store.put(("notes",), "job", {"text": "I repair violins."})
    store.put(("notes",), "food", {"likes": ["baked apples", "tea"]})
    assert [(i.key, i.score) for i in store.search((), query="baking an apple")] == [("food", 1.0), ("job", 0.0)]


def test_an_update_keeps_its_creation_time_and_nothing_of_the_old_value(open_memory, tmp_path):
    clock = [NOW]
    with open_memory(user="alice", embedder="none", clock=lambda: clock[0]) as memory:
        store = BiomemStore(memory=memory)
        store.put(("a",), "k", {"code": "zebra4711"})
        store.put(("a",), "gone", {"code": "zebra9034"})
        clock[0] += timedelta(days=1)
        store.put(("a",), "k", {"codes": []})
        store.delete(("a",), "gone")
        store.get(("a",), "k").value["codes"].append("changed by the caller")
        item = store.get(("a",), "k")
        assert (item.value, item.created_at, item.updated_at) == ({"codes": []}, NOW, clock[0])
    assert not any(b"zebra" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_users_have_their_own_items_in_one_namespace_and_forgetting_erases_them(open_memory):
    memory = open_memory(embedder="none")
    store = BiomemStore(memory=memory)

    @tool
    def swap(code: str, runtime: ToolRuntime) -> str:
        """Save a code, and list all of them."""
        runtime.store.put(("codes",), code, {})
        return " ".join(item.key for item in runtime.store.search(()))

    for user, code, wanted in [("alice", "1", "1"), ("bob", "2", "2"), ("alice", "3", "1 3")]:
        agent, model = agent_for(memory, calls("swap", code=code), agent_tools=[swap], agent={"store": store})
        agent.invoke(says("Go"), on(code, user_id=user))
        assert model.prompts[1][-1].text == wanted
    with pytest.raises(InputError, match="whose memory"):
        store.search(())
    memory.for_user("alice").forget_all()
    assert [len(BiomemStore(memory=memory, user=user).search(())) for user in ("alice", "bob")] == [0, 1]


def test_a_librarys_items_are_shared(open_memory):
    memory = open_memory(embedder="none")
    store = BiomemStore(memory=memory.library("app"))
    store.put(("config",), "theme", {"colour": "teal"})
    read = tool("read", description="Read.")(lambda: store.get(("config",), "theme").value["colour"])
    assert read.invoke({}, on(user_id="bob")) == "teal"


@pytest.mark.parametrize("recallable", [False, True])
def test_items_reach_prompts_only_when_asked_to(alice, recallable):
    BiomemStore(memory=alice, recallable=recallable).put(("secrets",), "k", {"text": "My locker code is 4711."})
    agent, model = agent_for(
        alice, calls("recall_memory", query="locker code"), calls("recall_memory", "2"), tools=True
    )
    agent.invoke(says("What is my locker code?"), on())
    assert ["4711" in message.text for message in model.prompts[-1][::2]] == [recallable] * 3


def test_items_travel_with_an_export_and_stay_out_of_prompts(plain, open_memory, tmp_path):
    BiomemStore(memory=plain).put(("secrets",), "k", {"text": "My locker code is 4711."})
    plain.admin.export(tmp_path / "alice.jsonl")
    other = open_memory("other", user="alice", embedder="none")
    other.admin.import_(tmp_path / "alice.jsonl")
    assert BiomemStore(memory=other).get(("secrets",), "k") == BiomemStore(memory=plain).get(("secrets",), "k")
    assert other.recall("locker code") == []


@pytest.mark.parametrize("value", [{"when": NOW}, {1: "x"}, {"n": float("nan")}, ["a list"]])
def test_a_value_that_is_not_json_fails_its_whole_batch(plain, value):
    store = BiomemStore(memory=plain)
    with pytest.raises(InputError, match="'bad'"):
        store.batch([PutOp(("a",), "good", {}), PutOp(("a",), "bad", value)])
    assert store.search(()) == []


def test_orderings_compare_dates_and_pass_over_missing_fields(plain):
    store = BiomemStore(memory=plain)
    store.batch(
        [
            PutOp(("a",), "old", {"at": "2024-01-01"}),
            PutOp(("a",), "new", {"at": "2025-01-01"}),
            PutOp(("a",), "no", {}),
        ]
    )
    assert [item.key for item in store.search((), filter={"at": {"$gt": "2024-06"}})] == ["new"]


@pytest.mark.parametrize(
    "wrong", [{"n": {"$in": 1}}, {"n": {"$like": "a"}}, {"$or": []}, {"$and": [{}]}, {"$gt": 1}, {"n": {"$gt": None}}]
)
def test_a_wrong_filter_is_refused_though_no_item_would_meet_it(plain, wrong):
    with pytest.raises(InputError, match="filter"):
        BiomemStore(memory=plain).search(("empty",), filter=wrong)


def test_the_operators_find_what_they_find_in_where(plain):
    store, values = BiomemStore(memory=plain), [{"n": n} for n in (0, 1, 2.5, "a", "b", [1, 7], ["a"], None)] + [{}]
    for key, value in enumerate(values):
        store.put(("a",), str(key), value)
        plain.add(str(key), metadata=value, session="s")
    single = [{"n": {sign: n}} for sign in ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte") for n in (1, "a")]
    single += [{"n": {sign: listed}} for sign in ("$in", "$nin") for listed in ([], [1, "b"], [None], [True])]
    for wanted in [*single, *({sign: [one, single[2]]} for sign in ("$and", "$or") for one in single)]:
        records = plain.records(where={"$and": [wanted, {"session": "s"}]}).records
        assert [item.key for item in store.search((), filter=wanted)] == [record.text for record in records], wanted


@pytest.fixture
def timed(open_memory):
    """A memory, and a function that lets so many minutes pass."""
    clock = [NOW]
    memory = open_memory(user="alice", embedder="none", clock=lambda: clock[0])
    return memory, lambda minutes: clock.insert(0, clock[0] + timedelta(minutes=minutes))


async def test_an_item_lasts_its_ttl_from_when_it_was_last_read(timed):
    memory, wait = timed
    store = BiomemStore(memory=memory)
    for key in ("got", "found", "peeked", "passed over"):
        await store.aput((key,), key, {"key": key}, ttl=10)
    store.put(("kept",), "kept", {})
    wait(9)
    assert await store.aget(("got",), "got")
    assert store.search((), filter={"key": "found"})
    assert store.get(("peeked",), "peeked", refresh_ttl=False)
    wait(9)
    assert store.get(("peeked",), "peeked") is None
    assert store.list_namespaces() == [("found",), ("got",), ("kept",)]
    wait(2)
    assert [item.key for item in store.search(())] == ["kept"]
    store.put(("got",), "got", {"again": True})
    wait(99)
    assert store.get(("got",), "got").value == {"again": True}


def test_the_ttl_config_gives_the_defaults(timed):
    memory, wait = timed
    store = BiomemStore(memory=memory, ttl={"default_ttl": 0.5, "refresh_on_read": False})
    for key, options in {"default": {}, "refreshed": {}, "for ever": {"ttl": None}}.items():
        store.put(("a",), key, {}, **options)
    wait(0.4)
    assert len(store.search(())) == 3
    store.get(("a",), "refreshed", refresh_ttl=True)
    wait(0.4)
    assert [item.key for item in store.search(())] == ["refreshed", "for ever"]


@pytest.mark.parametrize("ttl", [0, -1, "10", True, float("nan"), float("inf"), timedelta(1)])
def test_a_wrong_ttl_is_refused(plain, ttl):
    with pytest.raises(InputError, match="minutes"):
        BiomemStore(memory=plain).put(("a",), "k", {}, ttl=ttl)
    with pytest.raises(InputError, match="minutes"):
        BiomemStore(memory=plain, ttl={"default_ttl": ttl})


def test_a_scope_has_its_own_items_before_those_outside_any(plain):
    outside, shop, bank, every = (BiomemStore(memory=plain, scope=scope) for scope in (None, "shop", "bank", "*"))
    outside.put(("a",), "theme", {"colour": "teal"})
    shop.put(("a",), "theme", {"colour": "red"})
    shop.put(("b",), "cart", {})
    assert [store.get(("a",), "theme").value["colour"] for store in (outside, shop, bank)] == ["teal", "red", "teal"]
    assert [len(store.search(())) for store in (outside, shop, bank, every)] == [1, 2, 1, 2]
    assert shop.search((), filter={"colour": "teal"}) == []
    shop.delete(("a",), "theme")
    assert shop.get(("a",), "theme") is None


def test_a_run_that_is_off_the_record_puts_nothing(plain):
    store = BiomemStore(memory=plain)
    store.put(("a",), "k", {})
    count = tool("count", description="Count.")(lambda: len(store.search(())))
    assert [count.invoke({}, on(access=access)) for access in ("read", "none")] == [1, 0]
    with pytest.raises(InputError, match="access='read'"):
        tool("put", description="Put.")(lambda: store.put(("a",), "new", {})).invoke({}, on(access="read"))
