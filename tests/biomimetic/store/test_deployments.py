"""What a deployment does to a store: restores, poolers, lists of hosts, quotas, and workers that never close."""

import gc
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from benchmarks.scale_kills import hashed_words
from biomem import Memory, Settings
from tests.biomimetic.store.places import Place, eventually, fill, parcel, path_of, texts
from tests.servers import TOKEN, free_port, guarded


@pytest.fixture
def dump(served, postgres, tmp_path):
    """Takes a dump, and returns the function that restores it."""
    url, file = served.settings["database_url"], tmp_path / "dump"

    def take():
        schema = re.search(r"test_\w+", url)[0]
        subprocess.run([postgres.programs / "pg_dump", "-Fc", "-n", schema, "-f", file, url], check=True)
        return lambda: subprocess.run([postgres.programs / "pg_restore", "--clean", "-d", url, file], check=True)

    return take


@pytest.mark.parametrize("known", [True, False], ids=["users in the dump", "users after it"])
@pytest.mark.parametrize("search", ["scan", "chroma"])
def test_a_worker_notices_a_restore(served, dump, known, search):
    worker = served.open(search=search)
    alice, bob = worker.for_user("alice"), worker.for_user("bob")
    for memory in (alice, bob) if known else (worker,):
        memory.add(parcel(0))
    restore = dump()
    alice.add(parcel(1))
    assert parcel(1) in texts(alice, "parcel")

    restore()
    restarted = served.open(search=search)
    restarted.for_user("bob").add(parcel(2))
    restarted.for_user("alice").add(parcel(3))
    kept = [parcel(0)] if known else []
    assert sorted(texts(alice, "parcel")) == [*kept, parcel(3)]
    assert sorted(texts(bob, "parcel")) == [*kept, parcel(2)]
    alice.add(parcel(4))
    assert sorted(texts(restarted.for_user("alice"), "parcel")) == [*kept, parcel(3), parcel(4)]
    assert worker.admin.check().problems == ()


def test_everything_works_behind_pgbouncer_and_no_setting_is_left_to_others(pgbouncer, chroma_server, tmp_path):
    with Place(tmp_path / "store", database_url=pgbouncer.url(), chroma_url=chroma_server.url) as place:
        memory = place.open(search="auto")

        def work(user):
            own = memory.for_user(str(user % 2))
            for number in range(user * 10, user * 10 + 10):
                own.add(parcel(number))
                assert texts(own, f"p{number}x")[0] == parcel(number)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
        assert memory.for_user("0").forget_all() == 30
        memory.admin.purge()
        assert (memory.admin.check().problems, memory.admin.backup(tmp_path / "backup").records) == ((), 30)
    with psycopg.connect(pgbouncer.url()) as first, psycopg.connect(pgbouncer.url()) as second:
        assert [other.execute("SHOW lock_timeout").fetchone() for other in (first, second)] == [("0",), ("0",)]


def test_a_url_may_name_several_hosts(postgres, tmp_path):
    url = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    with Place(tmp_path / "store", database_url=f"{url}&target_session_attrs=read-write") as place:
        place.open().add(parcel(0))
        assert place.open().count() == 1


@pytest.mark.parametrize("search", ["scan", "auto"])
def test_a_memory_that_is_dropped_unclosed_frees_its_connections(served, postgres, search):
    url = f"{served.settings['database_url']}&application_name=dropped_{search}"
    settings = Settings(**{**served.settings, "database_url": url, "search": search})

    def connections():
        gc.collect()
        return served.execute(f"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'dropped_{search}'")[0][
            0
        ]

    memory = Memory(served.folder, embedder=hashed_words, settings=settings)
    memory.add(parcel(0))
    assert connections()
    del memory
    eventually(lambda: not connections())


@pytest.fixture
def behind_quota(embedded, chroma_server, tmp_path, monkeypatch):
    def open_(**quota):
        url = embedded.enter_context(guarded(chroma_server.url, tmp_path / "authority.pem", **quota))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        return embedded.open(search="chroma", chroma_url=url, chroma_token=TOKEN)

    return open_


def test_requests_stay_within_chroma_clouds_quota(behind_quota, caplog):
    memory = behind_quota()
    fill(memory, range(700))
    assert path_of(memory, 650) == "chroma"
    assert memory.forget(where={"id": [str(number) for number in range(400)]}) == 400
    report = memory.admin.check()
    assert (report.problems, report.indexed, caplog.messages) == ((), 300, [])


def test_a_chroma_servers_reason_is_passed_on(behind_quota, caplog):
    memory = behind_quota(quota=2)
    fill(memory, range(3))
    assert path_of(memory) == "exact scan"
    assert "Quota exceeded: 2 records a request" in caplog.text
