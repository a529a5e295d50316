import os
import re
import subprocess
import sys

import anyio.to_thread
import httpx
import pytest
from fastapi import FastAPI

from biomem import Memory, Settings, SettingsError
from biomem.adapters.http import create_app, serve


def test_every_route_but_health_needs_the_key(client):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods if path != "/v1/health"]
    assert len(routes) > 20
    for method, path in routes:
        request = client.build_request(method, path)
        del request.headers["Authorization"]
        response = client.send(request)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
        assert paths[path][method]["security"] == [{"key": []}]


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer test-ke", "Bearer test-keyy", "Basic test-key", b"Bearer \xe9"]
)
def test_a_wrong_key_opens_only_what_holds_no_data(client, header):
    def status(path):
        return client.get(path, headers={"Authorization": header}).status_code

    assert {status(path) for path in ("/v1/records", "/static/..%2Fv1%2Frecords", "/v1/health/")} == {401}
    assert {status(path) for path in ("/", "/static/main.js", "/v1/health", "/openapi.json")} == {200}


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("LOCALHOST", 200), ("[::1]:8765", 200)]
    + [(host, 400) for host in ("other.example", "localhost.example", "localhost@other.example", "localhost:x", "")],
)
def test_the_host_header_is_checked(client, host, status):
    assert {client.get(path, headers={"Host": host}).status_code for path in ("/", "/v1/statistics")} == {status}


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_no_other_origin_may_call(client, own, origin):
    for method in ("POST", "OPTIONS"):
        response = client.request(method, "/v1/records", json={"text": "a"}, headers={"Origin": origin})
        assert response.status_code == 403
        assert not [name for name in response.headers if name.startswith("access-control")]
    assert own.count() == 0


def test_the_settings_give_the_key_the_hosts_and_the_size_limit(open_memory, start, monkeypatch):
    monkeypatch.setenv("BIOMEM_API_KEY", "test-key")
    monkeypatch.setenv("BIOMEM_ALLOWED_HOSTS", "Memory.example, b.example:80")
    monkeypatch.setenv("BIOMEM_MAX_REQUEST_MEGABYTES", "0.001")
    memory = open_memory(embedder="none")
    assert "test-key" not in repr(memory.settings)
    client = start(create_app(memory, allowed_hosts=["c.example"]))
    for host in ("memory.example:443", "b.example", "c.example"):
        assert client.post("/v1/records", json={"text": "a" * 900}, headers={"Host": host}).status_code == 201
    parts = [b'{"text": "', b"a" * 600, b"a" * 600, b'"}']
    for content in (b"".join(parts), iter(parts)):  # The second declares no length.
        response = client.post("/v1/records", content=content, headers={"Content-Type": "application/json"})
        assert (response.status_code, response.json()["code"]) == (413, "too_large")
    assert memory.count() == 3


def test_a_mounted_app_is_guarded_too(demo, start):
    outer = FastAPI()
    outer.mount("/memory", create_app(demo, api_key="test-key"))
    client, keyless = start(outer), {"Authorization": ""}
    assert client.get("/memory/v1/statistics").json()["records"] == demo.count()
    assert client.get("/memory/v1/statistics", headers=keyless).status_code == 401
    assert client.get("/memory/static/main.js", headers=keyless).status_code == 200


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "Set BIOMEM_API_KEY"),
        ({"api_key": ""}, "won't fit in a header"),
        ({"api_key": "clé"}, "won't fit in a header"),
        ({"api_key": "k", "allowed_hosts": ["https://a.example/"]}, "Give a name or an address"),
    ],
)
def test_an_app_is_never_made_without_a_usable_key_and_hosts(demo, options, advice):
    with pytest.raises(SettingsError, match=advice):
        create_app(demo, **options)


def test_health_answers_while_every_worker_thread_is_busy(demo, start):
    app = create_app(demo, api_key="test-key")

    @app.post("/occupy")
    async def occupy():
        limiter = anyio.to_thread.current_default_thread_limiter()
        for _ in range(limiter.total_tokens):
            limiter.acquire_on_behalf_of_nowait(object())

    client = start(app)
    client.post("/occupy").raise_for_status()
    assert client.get("/v1/health", timeout=20).json()["status"] == "ok"


def test_a_port_that_cannot_be_had_is_a_clear_error(demo, client, capsys):
    for port in (client.base_url.port, 70_000):
        with pytest.raises(SettingsError, match=str(port)):
            serve(demo, port=port)
    assert capsys.readouterr().out == ""


@pytest.mark.skipif(os.name != "posix", reason="Windows has no SIGTERM")
def test_serve_prints_a_link_that_works_and_stops_cleanly():
    script = (
        "from biomem import Memory; from biomem.adapters.http import serve\n"
        "with Memory(embedder='none') as memory: serve(memory, port=0)\n"
        "print('closed')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            address, key = re.search(r"(http://127\.0\.0\.1:\d+)/#key=(\S{32})$", process.stdout.readline()).groups()
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                assert client.post("/v1/records", json={"text": "a"}).status_code == 401
                assert client.post(
                    "/v1/records", json={"text": "a"}, headers={"Authorization": f"Bearer {key}"}
                ).is_success
        finally:
            process.terminate()
        assert process.stdout.read().endswith("closed\n")
    assert process.returncode == 0
    with Memory(embedder="none") as memory:
        assert memory.count() == 1


def test_a_configured_key_is_never_printed(open_memory, monkeypatch, capsys):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    serve(open_memory(embedder="none", settings=Settings(api_key="long-lived")), port=0)
    printed = capsys.readouterr()
    assert "BIOMEM_API_KEY" in printed.out
    assert "long-lived" not in printed.out + printed.err
