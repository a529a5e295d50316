"""Many workers on one store, and workers that end badly."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from benchmarks import scale_kills
from biomem import Settings, StoreError
from biomem.reading import _features
from biomem.store import _forks
from tests.biomimetic.store.places import (
    FORK,
    PATIENCE,
    chroma_processes,
    eventually,
    fill,
    forked,
    parcel,
    path_of,
    succeed,
    texts,
)


def test_seeded_kills_lose_no_acknowledged_write(place):
    assert scale_kills.run(place.folder, Settings(**place.settings), kills=8, chroma_every=8).total() == 8


def test_four_processes_of_four_threads_store_each_write_once_and_all_recall_it(place):
    everyone = FORK.Barrier(4, timeout=PATIENCE)
    conversation = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]

    def worker(process):
        everyone.wait()
        memory = place.open(search="auto")  # They race to create the store, too.

        def write(thread):
            for number in range(3):
                memory.add(parcel(process * 12 + thread * 3 + number))
                memory.add(parcel(100 + number), id=f"retried {number}")
            memory.assemble([*conversation, {"role": "user", "content": "Bye."}], session="shared")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(4)))
        everyone.wait()
        assert all(texts(memory, f"p{number}x")[0] == parcel(number) for number in range(48))
        memory.close()

    succeed(*(forked(worker, process) for process in range(4)))
    memory = place.open()
    assert sorted(record.text for record in memory.history()) == sorted(map(parcel, [*range(48), 100, 101, 102]))
    assert [record.text for record in memory.history("shared")] == ["Hello.", "Hi.", "Bye."]
    assert memory.admin.check().problems == ()


def test_a_forked_worker_goes_on_after_its_parent_closes_and_takes_chroma_over(place, hurried):
    memory = place.open(search="chroma")
    memory.add(parcel(0))
    assert path_of(memory) == "chroma"
    steps = FORK.Barrier(2, timeout=PATIENCE)

    def worker():
        memory.add(parcel(1))
        assert path_of(memory, 1) == ("chroma" if place.settings else "exact scan")
        steps.wait()
        steps.wait()
        # With inherited locks, the parent would have removed the log that this goes to.
        memory.add(parcel(2))
        eventually(lambda: path_of(memory, 2) == "chroma")

    child = forked(worker)
    steps.wait()
    assert path_of(memory, 1) == "chroma"
    memory.close()
    steps.wait()
    succeed(child)
    assert [record.text for record in place.open().history()] == [parcel(0), parcel(1), parcel(2)]


def test_forks_in_the_middle_of_other_threads_writes_are_safe(place):
    memory, stop, acknowledged = place.open(), threading.Event(), []

    def write(thread):
        while not stop.is_set():
            acknowledged.append(memory.add(parcel(thread)))

    with ThreadPoolExecutor(2) as pool:
        writers = pool.map(write, range(2))
        try:
            succeed(*(forked(memory.add, parcel(number)) for number in range(6)))
        finally:
            stop.set()
        list(writers)
    assert place.open().count() == len(acknowledged) + 6


def test_a_fork_while_another_thread_reads_a_message_leaves_no_lock_held(embedded, monkeypatch):
    memory, reading, forked_off, hashed = embedded.open(), threading.Event(), threading.Event(), _features._hashed

    def slowly(*names):
        if threading.current_thread().name == "slow":
            reading.set()
            forked_off.wait(PATIENCE)
        return hashed(*names)

    monkeypatch.setattr(_features, "_hashed", slowly)
    (thread := threading.Thread(target=memory.add, args=[parcel(0)], name="slow")).start()
    reading.wait(PATIENCE)
    child = forked(memory.add, parcel(1))
    forked_off.set()
    succeed(child)
    thread.join()
    assert memory.count() == 2


def test_a_child_that_inherited_a_transaction_refuses_the_store(embedded, monkeypatch):
    memory = embedded.open()
    memory.add(parcel(0))

    def refused():
        for attempt in (memory.count, embedded.open):
            try:
                attempt()
            except StoreError as error:
                assert "spawn" in str(error)  # noqa: PT017
            else:
                os._exit(1)

    monkeypatch.setattr(_forks, "WAIT_SECONDS", 0.01)
    with memory._view.engine.ledger.writing(memory._view.space):
        succeed(forked(refused))
    assert memory.admin.check().problems == ()


def test_another_process_takes_chroma_over_when_its_holder_is_killed(embedded, hurried, caplog):
    holding = FORK.Event()

    def hold():
        memory = embedded.open(search="chroma")
        fill(memory, range(120))
        assert path_of(memory) == "chroma"
        holding.set()
        signal.pause()

    holder = forked(hold)
    try:
        assert holding.wait(PATIENCE)
        memory = embedded.open(search="auto")
        memory.add(parcel(500))
        assert "Another process" in memory.admin.check().notes[0]
        assert path_of(memory, 500) == "sign-bit scan"
    finally:
        holder.kill()
    eventually(lambda: path_of(memory, 500) == "chroma")
    assert (len(chroma_processes(embedded.folder)), memory.admin.check().indexed, caplog.messages) == (1, 121, [])


def test_a_program_that_forks_and_never_closes_ends_quietly_and_loses_nothing(tmp_path, open_memory):
    program = """
import os, signal, sys
import biomem
assert not {"chromadb", "onnxruntime", "numpy", "langchain_core", "llama_index"} & set(sys.modules)
memory = biomem.Memory(sys.argv[1], settings=biomem.Settings(search="chroma"))
memory.add("My cat is called Miso.")
assert memory.context("What is my pet's name?").explain().search == "chroma"
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
signal.alarm(60)
memory.add("The parent drives a tram." if child else "The child plays the oboe.")
assert "chromadb" not in sys.modules
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, tmp_path / "store"]
    fresh = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, check=False, env=fresh)
    assert (done.returncode, done.stderr) == (0, "")
    memory = open_memory()
    assert (memory.count(), texts(memory, "Who is a musician?")[0]) == (3, "The child plays the oboe.")
