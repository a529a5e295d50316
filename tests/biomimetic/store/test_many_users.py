"""One user's work doesn't make another wait. Nothing here is timed: a call that had to wait would never end."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from biomem import Settings
from biomem.store._ledger import Ledger
from biomem.text import _pacing

PATIENCE = 20
LONG = " ".join(f"Rule {n} says that the lift in block {n} closes early on bank holidays." for n in range(9))


@pytest.mark.parametrize("shared", ["library", "faq"])
def test_users_who_share_something_wait_for_the_embedder_together(open_memory, shared):
    barrier, armed = threading.Barrier(3), []

    def embedder(texts):
        if armed and any(text.startswith("Rule") for text in texts):
            armed.append(barrier.wait(PATIENCE))
        return np.array(
            [
                [1.0, 0, 0] if "Rule" in text or "zq" in text else np.random.default_rng(len(text)).normal(size=3)
                for text in texts
            ]
        )

    memory = open_memory(embedder=embedder)
    if shared == "library":
        memory.library("house").add(LONG)
    else:
        memory.set_background("house", LONG, kind="faq")
    users = [memory.for_user(str(n), libraries=["house"] * (shared == "library")) for n in range(3)]
    users[0].context("When does the lift in block 3 close?")
    armed.append(None)
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda n: users[n].context(f"What is zq{n}?").text, range(3)))
    assert len(armed) == 4
    assert shared == "faq" or all("lift" in text for text in texts)


async def test_a_user_s_waiting_reads_hold_up_nobody_else(open_memory):
    memory = open_memory(embedder="none")
    alice, bob = memory.for_user("alice"), memory.for_user("bob")
    bob.add("My locker code is 4417.")
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    with alice._view.engine.index(alice._view.space).lock:  # As her large write holds it.
        waiting = [asyncio.ensure_future(alice.acontext("Where is my key?")) for _ in range(8)]
        await asyncio.sleep(0)
        assert "4417" in (await asyncio.wait_for(bob.acontext("What is my locker code?"), PATIENCE)).text
        assert await asyncio.wait_for(asyncio.to_thread(int), PATIENCE) == 0
        assert not any(each.done() for each in waiting)
    await asyncio.gather(*waiting)


@pytest.mark.parametrize("stalled_in", ["biomem", "the embedder"])
def test_bulk_work_pauses_for_a_question_unless_that_waits_for_the_application(open_memory, monkeypatch, stalled_in):
    stalled, release, waits = threading.Event(), threading.Event(), []

    def stall(place):
        if place == stalled_in and threading.current_thread() is not threading.main_thread():
            stalled.set()
            release.wait(PATIENCE)

    def counter(text):
        stall("biomem")
        return len(text) // 4

    def embedder(texts):
        stall("the embedder")
        return [np.random.default_rng(len(text)).normal(size=8) for text in texts]

    monkeypatch.setattr(_pacing, "_WORK_SECONDS", 0)
    memory = open_memory(embedder=embedder, token_counter=counter)
    bob = memory.for_user("bob")
    bob.add("My locker code is 4417.")
    with ThreadPoolExecutor(1) as pool:
        question = pool.submit(bob.context, "What is my locker code?")
        assert stalled.wait(PATIENCE)
        for done in _pacing._urgent.values():
            monkeypatch.setattr(done, "wait", waits.append)
        memory.add_messages([{"role": "user", "content": f"Parcel {n} has come."} for n in range(5)])
        release.set()
    assert "4417" in question.result().text
    assert memory.count() == 5
    assert (0 < max(waits) <= 0.04) if stalled_in == "biomem" else not waits


def test_each_of_many_libraries_may_have_its_sentences_embedded(open_memory):
    def embedder(texts):
        return [
            [9.0, 0, 0] if "Rule" in t or "zq" in t else np.random.default_rng(len(t)).normal(size=3) for t in texts
        ]

    memory, names = open_memory(embedder=embedder), [f"house {n}" for n in range(20)]
    for name in names:
        memory.library(name).add(f"{name}. {LONG}")
    assert "lift" in memory.for_user("ann", libraries=names).context("What is zq?").text


def test_a_user_and_a_library_stay_loaded_though_they_pass_the_cache(open_memory, monkeypatch):
    memory = open_memory(embedder="none", settings=Settings(cache_megabytes=1))
    alice = memory.for_user("alice", libraries=["house"])
    for own in (alice, memory.library("house")):
        own.add_messages([{"role": "assistant", "content": f"Parcel p{n} has come."} for n in range(1500)])
    alice.context("Has parcel p7 come?")
    monkeypatch.setattr(Ledger, "changes", None)
    assert "p8" in alice.context("Has parcel p8 come?").text


@pytest.mark.parametrize("form", ["{}", "{}.25", "17000000000{}"])
def test_a_column_of_numbers_is_read_in_stretches(open_memory, form):
    memory = open_memory(embedder="none")
    column = "".join(form.format(n % 89) + "\n" for n in range(10_000))
    record = memory.add(column + "777123\n" + column, role="tool")
    assert memory._view.read(lambda index: len(index.units.values)) < 1000
    assert "777123" in memory.context("Was there a 777123?", budget=1000).text
    assert memory.get(record.id).text.count("\n") >= 20_000
