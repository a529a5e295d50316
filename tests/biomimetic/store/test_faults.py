"""A store that is broken says so. It never looks empty, and a failure loses nothing that was acknowledged."""

import os
import resource
import shutil
import sqlite3
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from biomem import Settings, SettingsError, StoreError
from tests.biomimetic.store.places import Place, eventually, fill, forked, parcel, path_of, snapshot, succeed, texts
from tests.servers import PASSWORD, TOKEN, free_port, guarded


def limit_files(size):
    """As on a full disk, the system refuses to write past this."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def test_a_full_disk_refuses_a_whole_write_and_the_store_goes_on_when_there_is_room(embedded, tmp_path):
    def work():
        memory, (room, _) = embedded.open(), resource.getrlimit(resource.RLIMIT_FSIZE)
        fill(memory, range(10))
        limit_files(50_000)
        with pytest.raises(StoreError, match="disk space"):
            fill(memory, range(10, 500))
        with pytest.raises(StoreError, match="space"):
            memory.admin.backup(tmp_path / "deep" / "backup")
        with pytest.raises(StoreError, match="disk space"):
            Place(tmp_path / "deep" / "new").open()
        assert (memory.count(), texts(memory, "p3x")[0]) == (10, parcel(3))
        limit_files(room)
        memory.add(parcel(500))

    succeed(forked(work))
    assert not (tmp_path / "deep").exists()
    check = embedded.open().admin.check()
    assert (check.problems, check.records) == ((), 11)


def test_a_read_only_folder_is_an_error():
    def work():
        if os.geteuid() == 0:  # Root may write anywhere.
            os.chdir(parent)
            os.seteuid(65534)
        for folder in (place.folder, place.folder / "new"):
            with pytest.raises(StoreError, match="permissions"):
                Place(folder).open().add(parcel(2))

    with tempfile.TemporaryDirectory() as parent, Place(Path(parent, "store")) as place:
        with place.open() as memory:
            memory.add(parcel(1))
        for path in (Path(parent), place.folder, *place.folder.iterdir()):
            path.chmod(0o555)
        before = snapshot(place.folder)
        succeed(forked(work))
        assert snapshot(place.folder) == before


def foreign(file):
    file.unlink()
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


def newer(file):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE biomem_meta SET value = '99' WHERE key = 'format'")


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (lambda file: file.write_bytes(b""), "restore a backup"),
        (lambda file: file.write_bytes(b"garbage" * 5000), "restore a backup"),
        (lambda file: file.write_bytes(file.read_bytes()[:9000]), "restore a backup"),
        (lambda file: file.rename(f"{file}-wal"), "restore a backup"),
        (foreign, "not a biomem store"),
        (newer, "Upgrade biomem"),
    ],
    ids=["emptied", "garbage", "cut short", "only its log", "foreign", "newer"],
)
def test_an_open_that_fails_changes_nothing(embedded, damage, advice):
    with embedded.open() as memory:
        fill(memory, range(30))
    damage(embedded.folder / "ledger.sqlite3")
    before = snapshot(embedded.folder)
    with pytest.raises(StoreError, match=advice):
        embedded.open()
    assert snapshot(embedded.folder) == before


def test_a_store_that_is_deleted_while_open_takes_no_more_writes(embedded):
    memory = embedded.open()
    memory.add(parcel(1))
    shutil.rmtree(embedded.folder)
    with pytest.raises(StoreError, match="deleted"):
        memory.add(parcel(2))
    memory.close()
    assert not embedded.folder.exists()


def load(memory, acknowledged, failures, until):
    """Writes and reads until told to stop, and retries a write that fails, as an application would."""
    while not until:
        number = len(acknowledged)
        try:
            memory.add(parcel(number), id=str(number))
            assert texts(memory, f"p{number}x")[0] == parcel(number)
        except StoreError as error:
            failures.append(error)
        else:
            acknowledged.append(number)


@pytest.mark.parametrize("which", ["postgres", "chroma_server"])
def test_a_server_restarts_in_the_middle_of_a_load(served, request, hurried, caplog, which):
    memory, acknowledged, failures, until = served.open(search="chroma"), [], [], []

    def some_more():
        goal = len(acknowledged) + 5
        eventually(lambda: len(acknowledged) > goal or loading.done())

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load, memory, acknowledged, failures, until)
        try:
            some_more()
            with request.getfixturevalue(which).down():
                eventually(lambda: failures or caplog.messages)
                if which == "postgres":
                    with pytest.raises(StoreError, match="server is up"):
                        memory.recall("p1x")
                else:
                    some_more()
            some_more()
        finally:
            until.append(True)
        loading.result()
    assert bool(failures) == (which == "postgres")
    assert [record.text for record in served.open().history()] == [parcel(number) for number in acknowledged]
    eventually(lambda: path_of(memory) == "chroma")
    check = memory.admin.check()
    assert (check.problems, check.indexed) == ((), len(acknowledged))


def test_a_database_that_stops_answering_is_given_up_on(served, postgres):
    fill(served.open(), range(3))
    memory = served.open(database_timeout=1)
    with postgres.frozen(), pytest.raises(StoreError, match="timeout"):
        memory.recall("p1x")
    assert memory.count() == 3


def test_a_chroma_server_that_stops_answering_is_given_up_on(served, chroma_server, hurried, caplog):
    fill(served.open(), range(3))
    memory = served.open(search="chroma", chroma_timeout=1)
    eventually(lambda: path_of(memory) == "chroma")
    with chroma_server.frozen():
        assert path_of(memory) == "exact scan"
        memory.add(parcel(3))
    assert "Timeout" in caplog.text
    eventually(lambda: path_of(memory, 3) == "chroma")


def test_a_chroma_server_that_lost_a_collection_is_filled_again(embedded, chroma_server, hurried, caplog):
    memory = embedded.open(search="chroma", chroma_url=chroma_server.url)
    fill(memory, range(3))
    assert path_of(memory) == "chroma"
    sync = memory._view.engine.chroma._sync
    sync.chroma.drop(sync.name(*sync.fed))
    assert path_of(memory) == "exact scan"
    eventually(lambda: path_of(memory) == "chroma")
    assert (memory.admin.check().indexed, len(caplog.messages)) == (3, 1)
    sync = memory._view.engine.chroma._sync
    sync.chroma.drop(sync.name(*sync.fed))  # This time no request fails, and nobody asks for it.
    assert memory.admin.check().indexed == 3
    assert not (embedded.folder / "chroma").exists()


def test_chroma_is_reached_over_tls_with_a_token(embedded, chroma_server, tmp_path, monkeypatch, caplog):
    fill(embedded.open(), range(3))
    with guarded(chroma_server.url, tmp_path / "authority.pem") as url:

        def path(token):
            with embedded.open(search="chroma", chroma_url=url, chroma_token=token) as memory:
                return path_of(memory)

        assert path(TOKEN) == "exact scan"
        assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert path("wrong-token") == "exact scan"
        assert "BIOMEM_CHROMA_TOKEN" in caplog.text
        assert path(TOKEN) == "chroma"
    assert TOKEN not in caplog.text
    assert "wrong-token" not in caplog.text


def shown(error):
    return "".join(traceback.format_exception(error.value))


def test_no_secret_is_shown(served, postgres, caplog):
    secret, closed = "hunter" + "2", f"127.0.0.1:{free_port()}"
    memory = served.open(search="chroma", chroma_url=f"http://me:{secret}@{closed}", chroma_token=TOKEN)
    memory.add(parcel(0))
    path_of(memory)
    seen = [repr(memory), repr(memory.settings), memory.settings.model_dump_json(), repr(memory.admin.check())]
    assert closed in caplog.text
    for url, kind in {
        postgres.url().replace(PASSWORD, secret): StoreError,
        f"postgresql://me@{closed}/db?password={secret}": StoreError,
        f"postgresql://me:a@{secret}@{closed}/db": SettingsError,
        f"postgresql://me:{secret}/db": SettingsError,
        f"mysql://me:{secret}@{closed}/db": SettingsError,
    }.items():
        with pytest.raises(kind, match=r"(?i)database_url") as error:
            served.open(database_url=url)
        seen.append(shown(error))
    for wrong in ({"chroma_url": f"http://me:{secret}"}, {"chroma_url": secret}, {"chroma_token": f"{secret}\n"}):
        with pytest.raises(SettingsError, match="chroma_") as error:
            Settings(**wrong)
        seen.append(shown(error))
    assert [word for word in (secret, PASSWORD, TOKEN) if word in "".join([*seen, caplog.text])] == []
