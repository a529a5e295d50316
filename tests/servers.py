"""Real servers on loopback: PostgreSQL, PgBouncer, `chroma run`, and a TLS proxy with a token and a quota."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
import trustme

PASSWORD = "correct-horse"
TOKEN = "battery-staple"
START_SECONDS = 60
QUOTA = 300  # Chroma Cloud's, in records a request.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """A process with its own folder and port, which it keeps through restarts."""

    user = None
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder, self.port, self.process = Path(tempfile.mkdtemp(prefix="biomem-test-")), free_port(), None

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, user=self.user)
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            assert time.monotonic() < deadline, f"{self.command()} never answered"
            time.sleep(0.05)

    def stop(self):
        """As abruptly as a crash."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Its port takes connections, and nothing answers."""
        main = psutil.Process(self.process.pid)
        main.suspend()
        processes = [main, *main.children(recursive=True)]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            self.stop()
            shutil.rmtree(self.folder)


class Postgres(Server):
    stop_signal = signal.SIGQUIT

    def __init__(self, programs):
        super().__init__()
        self.programs = programs
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(PASSWORD)
        options = ["-U", "biomem", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [programs / "initdb", "data", *options], cwd=self.folder, user=self.user, check=True, capture_output=True
        )

    @staticmethod
    def find():
        """The folder of the server's programs, which Debian keeps off the PATH."""
        found = [*filter(None, [shutil.which("initdb")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        return Path(found[-1]).resolve().parent if found else None

    def command(self):
        # The tests kill processes, never the machine, so fsync would only cost time.
        return [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]

    def url(self):
        return f"postgresql://biomem:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url(), connect_timeout=5):
            return True
        return False

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"


class PgBouncer(Server):
    """Two server connections in transaction mode, before a database of its own."""

    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    url, answers = Postgres.url, Postgres.answers

    def __init__(self, postgres):
        super().__init__()
        self.user, self.database = postgres.user, f"pooled_{uuid.uuid4().hex}"
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self.database}")
        (self.folder / "users").write_text(f'"biomem" "{PASSWORD}"')
        (self.folder / "ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} dbname={self.database}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = plain\n"
            "auth_file = users\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        if self.user:
            shutil.chown(self.folder, self.user)

    def command(self):
        return [self.program, "ini"]


class Chroma(Server):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def command(self):
        program = shutil.which("chroma", path=Path(sys.executable).parent) or "chroma"
        return [program, "run", "--path", "data", "--host", "127.0.0.1", "--port", str(self.port)]

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/heartbeat", verify=False, trust_env=False).is_success
        return False


@contextmanager
def guarded(upstream, authority_file, quota=QUOTA):
    """The URL of a proxy before `upstream` that speaks TLS, wants `TOKEN` and has a quota, as a deployment's would."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = httpx.Response(401)
            asked = json.loads(body or "{}") or {}
            if max(len(asked.get("ids", ())), asked.get("limit", 0), asked.get("n_results", 0)) > quota:
                reply = httpx.Response(422, json={"message": f"Quota exceeded: {quota} records a request"})
            elif self.headers.get("Authorization") == f"Bearer {TOKEN}":
                reply = client.request(self.command, upstream + self.path, content=body)
            self.send_response(reply.status_code)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = do_DELETE = relay  # noqa: N815

        def log_message(self, *_):
            pass

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(authority_file)
    with (
        httpx.Client(headers={"Content-Type": "application/json"}, verify=False, trust_env=False) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.fixture(scope="session")
def postgres():
    if (programs := Postgres.find()) is None:
        pytest.skip("PostgreSQL's server isn't installed (on Debian: apt-get install postgresql)")
    with Postgres(programs).running() as server:
        yield server


@pytest.fixture
def pgbouncer(postgres):
    if PgBouncer.program is None:
        pytest.skip("PgBouncer isn't installed (on Debian: apt-get install pgbouncer)")
    with PgBouncer(postgres).running() as server:
        yield server


@pytest.fixture(scope="session")
def chroma_server():
    with Chroma().running() as server:
        yield server
