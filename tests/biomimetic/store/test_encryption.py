"""An encrypted store: what its files hold, whom it refuses, and how its key is changed."""

import itertools
import os
import resource
import shutil
import signal
import sqlite3
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlcipher3

from benchmarks.scale_kills import hashed_words
from biomem import InputError, Settings, SettingsError, StoreError
from biomem.store import _encryption, _ledger_file, _rekeying
from tests.biomimetic.store.places import (
    FORK,
    PATIENCE,
    Place,
    chroma_processes,
    eventually,
    files_with,
    fill,
    forked,
    parcel,
    path_of,
    snapshot,
    succeed,
)

KEY, OTHER = "correct horse", "battery staple"
CHANGES = pytest.mark.parametrize(("old", "new"), [(None, KEY), (KEY, OTHER), (KEY, None)])


@pytest.fixture(autouse=True)
def _quick(monkeypatch, request):
    monkeypatch.setattr(_rekeying, "WAIT_SECONDS", 0.2)
    if "sqlcipher" not in request.node.name:
        monkeypatch.setattr(_encryption, "_ROUNDS", 1)


@pytest.fixture
def telltales(tmp_path):
    """The first parcel's text, terms and vector as a plain store holds them, and the words that any store has."""
    with Place(tmp_path / "control") as plain:
        fill(plain.open(), [0])
        [(terms, vectors)] = plain.execute("SELECT terms, vectors FROM biomem_records")
    found = [b"Parcel", b"depot d0x", terms, vectors, b"biomem_records", b"SQLite format"]
    assert all(files_with(plain.folder, needle) for needle in found)
    return found


def readable(folder, telltales):
    return {name for needle in telltales for name in files_with(folder, needle)}


def ids(memory):
    return {record.id for record in memory.history()}


def test_no_file_is_readable_after_writes_kills_upkeep_and_a_backup(embedded, telltales, tmp_path, hurried):
    def write(start, acknowledged):
        memory = embedded.open(encryption_key=KEY, search="auto")
        for number in itertools.count(start):
            fill(memory, [number])
            acknowledged.send(str(number))

    written = set()
    for start in (0, 1000, 2000):
        receiver, sender = FORK.Pipe(duplex=False)
        writer = forked(write, start, sender)
        written |= {receiver.recv() for _ in range(40) if receiver.poll(PATIENCE)}
        writer.kill()
        writer.join()
        assert (embedded.folder / "ledger.sqlite3-wal").stat().st_size
        assert not readable(embedded.folder, telltales)
        with pytest.raises(SettingsError, match="not the key"):
            embedded.open(encryption_key=OTHER)

    memory = embedded.open(encryption_key=KEY, search="auto")
    assert len(written) == 120
    assert written <= ids(memory)
    assert path_of(memory) == "sign-bit scan"
    memory.forget("1")
    memory.admin.purge()
    assert memory.admin.reindex().indexed is None
    assert memory.admin.check().ok
    memory.admin.backup(tmp_path / "backup")
    assert not chroma_processes(embedded.folder)
    assert not (embedded.folder / "chroma").exists()
    assert not readable(embedded.folder, telltales) | readable(tmp_path / "backup", telltales)
    with Place(tmp_path / "backup") as backup:
        assert ids(backup.open(encryption_key=KEY)) == ids(memory)
    memory.close()
    assert ids(embedded.open(encryption_key=KEY)) >= written - {"1"}


def test_a_change_of_embedder_opens_no_scratch_file(embedded):
    def nameless():
        links = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
        return {link for link in links if link.endswith("(deleted)")}

    memory, before, during = embedded.open(encryption_key=KEY), nameless(), []
    fill(memory, range(3))
    memory.admin.reindex(hashed_words, progress=lambda *_: during.append(nameless() - before))
    assert during == [set()]
    assert path_of(memory)


@pytest.mark.parametrize(
    ("actual", "given", "message"),
    [
        (KEY, None, "is encrypted. Set BIOMEM_ENCRYPTION_KEY"),
        (KEY, OTHER, "is not the key of the store"),
        (None, KEY, "is not encrypted. Run `biomem rekey`"),
    ],
)
def test_a_key_that_does_not_fit_changes_nothing(embedded, capfd, actual, given, message):
    with embedded.open(encryption_key=actual) as memory:
        fill(memory, [0])
    before = snapshot(embedded.folder)
    with pytest.raises(SettingsError, match=message) as raised:
        embedded.open(encryption_key=given)
    told = "".join(traceback.format_exception(raised.value))
    assert not any(word in told for word in (KEY, OTHER, "damaged"))
    assert snapshot(embedded.folder) == before
    assert capfd.readouterr() == ("", "")
    embedded.open(encryption_key=actual).admin.rekey(given)


@pytest.mark.parametrize(("actual", "given"), [(KEY, None), (KEY, OTHER), (KEY, KEY), (None, KEY), (None, None)])
def test_a_second_open_leaves_the_first_one_its_locks(embedded, actual, given):
    """Without them, a process that closes the store deletes the log, and later writes go nowhere."""

    def visit(expected):
        with embedded.open(encryption_key=actual) as other:
            assert other.count() == expected

    def visitor():
        for expected in (1, 2):
            theirs.recv()
            visit(expected)
            theirs.send(None)

    ours, theirs = FORK.Pipe()
    process, memory = forked(visitor), embedded.open(encryption_key=actual)
    for number in range(2):
        fill(memory, [number])
        if given == actual:
            embedded.open(encryption_key=given)
        else:
            with pytest.raises(SettingsError):
                embedded.open(encryption_key=given)
        ours.send(None)
        assert ours.poll(PATIENCE)
        ours.recv()
        assert (embedded.folder / "ledger.sqlite3-wal").exists()
    succeed(process)


@pytest.mark.parametrize("key", ['it\'s "x"; --', "a\0b", "clé 鍵 🔑", f"x'{'0' * 64}'", "k" * 10_000], ids=range(5))
def test_any_text_is_a_key_and_all_of_it_counts(embedded, key):
    with embedded.open(encryption_key=key) as memory:
        fill(memory, [0])
        assert key not in f"{memory!r} {memory.settings!r} {memory.settings.model_dump_json()}"
    with pytest.raises(SettingsError, match="not the key"):
        embedded.open(encryption_key=f"{key[:-1]}!")
    assert embedded.open(encryption_key=f"{key}\n").count() == 1


def test_sqlcipher_itself_opens_the_ledger_and_the_key_is_derived_once(embedded):
    _encryption._stretched.cache_clear()
    for number in range(2):
        with embedded.open(encryption_key=KEY) as memory:
            fill(memory, [number])
    assert _encryption._stretched.cache_info().misses == 1
    with closing(sqlcipher3.connect(embedded.folder / "ledger.sqlite3")) as database:
        database.execute(f"PRAGMA key='{KEY}'")
        assert database.execute("SELECT text FROM biomem_records").fetchall() == [(parcel(0),), (parcel(1),)]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"database_url": "postgresql:///none"}, "PostgreSQL. Use the server's own storage encryption"),
        ({"chroma_url": "http://localhost"}, "unset BIOMEM_CHROMA_URL"),
        ({"search": "chroma"}, "Set BIOMEM_SEARCH to auto or scan"),
        ({"encryption_key": " "}, "it is empty"),
        ({"encryption_key": f"{KEY}\udcff"}, "encryption_key=<hidden>"),
        ({"encryption_key": [KEY]}, "encryption_key=<hidden>"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused(settings, advice):
    with pytest.raises(SettingsError, match=advice) as raised:
        Settings(**{"encryption_key": KEY, **settings})
    assert KEY not in f"{raised.value} {raised.value.__context__}"


def test_a_blank_variable_starts_no_readable_store(embedded, monkeypatch):
    monkeypatch.setenv("BIOMEM_ENCRYPTION_KEY", "")
    with pytest.raises(SettingsError, match="in the environment: it is empty"):
        embedded.open()
    Path(".env").write_text(f"BIOMEM_ENCRYPTION_KEY={KEY}")
    assert embedded.open().settings.encryption_key.get_secret_value() == KEY


def test_servers_get_no_key_and_no_copy_of_an_encrypted_store(embedded, postgres, tmp_path):
    url = postgres.new_database()
    with pytest.raises(InputError, match="biomem rekey --decrypt"):
        embedded.open(encryption_key=KEY).admin.copy_to(url)
    with Place(tmp_path / "served", database_url=url) as served, pytest.raises(SettingsError, match="PostgreSQL"):
        served.open().admin.rekey(KEY)


def test_without_the_extra_nothing_is_made_or_changed(embedded, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlcipher3.dbapi2", None)
    with pytest.raises(SettingsError, match=r"pip install '\.\[encryption\]'"):
        embedded.open(encryption_key=KEY)
    assert not embedded.folder.exists()
    memory = embedded.open()
    with pytest.raises(SettingsError, match="encryption extra"):
        memory.admin.rekey(KEY)
    fill(memory, [0])
    assert embedded.open().count() == 1


def test_an_altered_page_is_found_and_never_converted(embedded):
    with embedded.open(encryption_key=KEY) as memory:
        fill(memory, range(200))
    data = bytearray((file := embedded.folder / "ledger.sqlite3").read_bytes())
    data[-6000] ^= 1
    file.write_bytes(data)
    memory = embedded.open(encryption_key=KEY)
    assert "backup" in memory.admin.check().problems[0]
    with pytest.raises(StoreError, match="restore a backup"):
        memory.recall(parcel(0))
    with pytest.raises(StoreError, match="wasn't changed"):
        memory.admin.rekey(OTHER)
    assert file.read_bytes() == data


@CHANGES
def test_a_memory_and_its_threads_go_on_through_a_change_of_key(embedded, telltales, monkeypatch, old, new):
    monkeypatch.setattr(_rekeying, "WAIT_SECONDS", PATIENCE)
    memory, done, written = embedded.open(encryption_key=old), threading.Event(), ["0"]
    fill(memory, [0])

    def write(start):
        for number in itertools.count(start):
            last = done.is_set()
            fill(memory, [number])
            written.append(str(number))
            if last:
                return

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, start) for start in (10**6, 2 * 10**6)]
        try:
            eventually(lambda: len(written) > 5)
            memory.admin.rekey(new)
        finally:
            done.set()
    assert [writer.exception() for writer in writers] == [None, None]
    assert bool(readable(embedded.folder, telltales)) == (new is None)
    assert memory.settings.encryption_key == Settings(encryption_key=new).encryption_key
    memory.close()
    with pytest.raises(SettingsError):
        embedded.open(encryption_key=old)
    assert ids(embedded.open(encryption_key=new)) == set(written)


def test_encrypting_removes_chroma_and_decrypting_brings_it_back(embedded, telltales, hurried):
    memory = embedded.open(search="auto")
    fill(memory, range(150))
    assert memory.admin.check().indexed == 150
    (embedded.folder / "ledger.sqlite3.0.new").write_text(parcel(0))  # As a killed first open leaves it.
    memory.admin.rekey(KEY)
    fill(memory, [150])
    assert path_of(memory) == "sign-bit scan"
    assert not chroma_processes(embedded.folder)
    assert [path.name for path in embedded.folder.glob("chroma*")] in ([], ["chroma.lock"])
    assert not readable(embedded.folder, telltales)

    (embedded.folder / "chroma").mkdir()  # As when only the ledger is restored.
    assert "readable vectors. Run purge" in memory.admin.check().problems[0]
    memory.admin.purge()
    assert memory.admin.check().ok
    memory.admin.rekey(None)
    assert memory.admin.check().indexed == 151


@CHANGES
def test_the_key_stays_while_the_store_is_open_elsewhere(embedded, old, new):
    def hold():
        other = embedded.open(encryption_key=old)
        for number in (0, 1):
            fill(other, [number])
            theirs.send(None)
            theirs.recv()

    ours, theirs = FORK.Pipe()
    process = forked(hold)
    ours.recv()
    memory = embedded.open(encryption_key=old)
    with pytest.raises(StoreError, match="open elsewhere"):
        memory.admin.rekey(new)
    ours.send(None)
    ours.recv()
    process.kill()  # Its last write is only in the log.
    process.join()
    with embedded.open(encryption_key=old), pytest.raises(StoreError, match="open elsewhere"):
        memory.admin.rekey(new)
    memory.admin.rekey(new)
    assert ids(memory) == {"0", "1"}


def test_a_forked_child_uses_the_key_until_it_is_changed(embedded):
    def late():
        theirs.recv()
        with pytest.raises(StoreError, match="its key was changed"):
            fill(memory, [2])

    ours, theirs = FORK.Pipe()
    memory = embedded.open(encryption_key=KEY)
    fill(memory, [0])
    succeed(forked(fill, memory, [1]))
    process = forked(late)
    for key in (None, OTHER):  # The second file may get the first one's inode.
        memory.admin.rekey(key)
    ours.send(None)
    succeed(process)
    assert ids(memory) == {"0", "1"}


def test_nobody_opens_the_store_in_the_middle_of_a_change(embedded, monkeypatch):
    def sync(path):
        with pytest.raises(StoreError, match="locked while its key is changed"):
            embedded.open(database_timeout=0.01)
        tried.append(path)

    memory, tried = embedded.open(), []
    monkeypatch.setattr(_ledger_file, "sync", sync)
    memory.admin.rekey(KEY)
    assert tried


@CHANGES
def test_a_kill_after_any_step_of_a_change_leaves_one_whole_store(tmp_path, telltales, old, new):
    def change(place, steps):
        def trace(frame, *_):
            if frame.f_code is not _rekeying.rewrite.__code__:
                return None
            states.add(frozenset((path.name, path.stat().st_size) for path in place.folder.iterdir()))
            if len(states) == steps:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        memory, states = place.open("none", encryption_key=old), set()
        fill(memory, [0])
        sys.settrace(trace)
        memory.admin.rekey(new)

    with Place(tmp_path / "first") as first:
        fill(first.open("none", encryption_key=old), [1])
    outcomes = []
    for steps in itertools.count(1):
        with Place(shutil.copytree(first.folder, tmp_path / str(steps))) as place:
            (process := forked(change, place, steps)).join(PATIENCE)
            assert process.exitcode in (0, -signal.SIGKILL)
            try:
                memory, key = place.open("none", encryption_key=old), old
            except SettingsError:
                memory, key = place.open("none", encryption_key=new), new
            assert ids(memory) == {"0", "1"}
            assert not (key and readable(place.folder, telltales))
            assert not list(place.folder.glob("*.rekey*"))
            outcomes.append(key)
        if not process.exitcode:
            break
    assert [key for key, _ in itertools.groupby(outcomes)] == [old, new]


def test_a_full_disk_leaves_the_store_as_it_was(embedded):
    def change():
        memory = embedded.open()
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(StoreError, match=r"wasn't changed.*room for a second copy"):
            memory.admin.rekey(KEY)

    with embedded.open() as memory:
        fill(memory, range(50))
    succeed(forked(change))
    assert not list(embedded.folder.glob("*.rekey*"))
    assert embedded.open().count() == 50


def test_a_linked_ledger_is_converted_where_it_lies_and_keeps_its_mode(embedded, telltales, tmp_path):
    with embedded.open() as memory:
        fill(memory, [0])
    (elsewhere := tmp_path / "it's é?").mkdir()
    target = (embedded.folder / "ledger.sqlite3").rename(elsewhere / "data")
    target.chmod(0o660)
    (embedded.folder / "ledger.sqlite3").symlink_to(target)
    embedded.open().admin.rekey(KEY)
    assert not readable(elsewhere, telltales)
    assert (target.stat().st_mode & 0o777, embedded.open(encryption_key=KEY).count()) == (0o660, 1)


def test_a_released_store_is_encrypted_with_every_row(open_memory, tmp_path):
    def rows():
        with closing(sqlite3.connect(folder / "ledger.sqlite3")) as database:
            return sorted(database.iterdump())

    folder = shutil.copytree(Path(__file__).parents[2] / "format_1" / "store", tmp_path / "store")
    open_memory().close()
    before = rows()
    with open_memory() as memory:
        memory.admin.rekey(KEY)
        assert not files_with(folder, b"Pickle")
        memory.admin.backup(tmp_path / "backup")
        memory.admin.rekey(None)
    assert rows() == before
    backup = open_memory("backup", user="nadia", settings=Settings(encryption_key=KEY))
    assert "Pickle" in backup.context("What breed is my dog?").text
