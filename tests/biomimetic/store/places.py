"""A store that a test can open again and again, on either back end, and the small tools that its tests share."""

import multiprocessing
import time
from contextlib import ExitStack

import psutil
import sqlalchemy as sa

from benchmarks.scale_kills import hashed_words
from biomem import Memory, Settings

FORK = multiprocessing.get_context("fork")
PATIENCE = 40


class Place(ExitStack):
    def __init__(self, folder, **settings):
        super().__init__()
        self.folder, self.settings = folder, settings

    def open(self, embedder=hashed_words, **settings):
        """Closed with the test. Unless a test asks for them, Chroma and the model are left out, for speed."""
        usual = {"search": "scan", "reader": "words", "context_cache_enabled": False}
        chosen = Settings(**{**usual, **self.settings, **settings})
        return self.enter_context(Memory(self.folder, embedder=embedder, token_counter=len, settings=chosen))

    def execute(self, statement, **values):
        """SQL behind biomem's back."""
        url = self.settings.get("database_url", f"sqlite:///{self.folder}/ledger.sqlite3")
        engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
        with engine.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None


def parcel(number):
    return f"Parcel p{number}x went to depot d{number}x."


def fill(memory, numbers):
    memory.add_messages([{"role": "user", "content": parcel(n), "id": str(n)} for n in numbers])


def texts(memory, query):
    return [hit.record.text for hit in memory.recall(query)]


def path_of(memory, number=0):
    """How a parcel was searched for. It must have been found."""
    context = memory.context(parcel(number))
    assert parcel(number) in context.text
    return context.explain().search


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def files_with(folder, needle):
    return [path.name for path in folder.rglob("*") if path.is_file() and needle in path.read_bytes()]


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def chroma_processes(folder):
    """This process's descendants that run embedded Chroma on a store."""
    found = []
    for child in psutil.Process().children(recursive=True):
        try:
            found += [child] if str(folder) in child.cmdline() else []
        except psutil.NoSuchProcess:
            continue
    return found


def forked(work, *arguments):
    process = FORK.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def succeed(*processes):
    try:
        for process in processes:
            process.join(PATIENCE)
        assert [process.exitcode for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
