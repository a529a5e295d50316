"""Quick forms of the two long runs in docs/http.md."""

import re
from types import SimpleNamespace

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from benchmarks import http_load
from biomem.adapters.http import create_app


def test_generated_requests_get_no_server_error(open_memory, start):
    memory = open_memory(embedder="none")
    memory.add("I live in Oslo.", id="0")
    client = start(create_app(memory, api_key="test-key"))
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    statuses = []

    def fuzz(strategy):
        @settings(
            max_examples=4,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(strategy)
        def send(case):
            checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
            options = {"base_url": str(client.base_url), "headers": {"Authorization": "Bearer test-key"}, "timeout": 60}
            statuses.append(case.call_and_validate(checks=checks, **options).status_code)

        send()

    for operation in schema.get_all_operations():
        fuzz(operation.ok().as_strategy(generation_mode=GenerationMode.POSITIVE))
    assert {200, 201, 404, 422} <= set(statuses)
    assert 401 not in statuses


def test_sixteen_clients_lose_no_write(capsys):
    http_load.main(["--seconds", "1", "--embedder", "none"])
    assert int(re.search(r"(\d+) records kept; 0 lost; 0 failed", capsys.readouterr().out)[1]) >= 16


def test_the_load_would_notice_a_lost_write(own):
    kept, stale, _undeleted = (own.add(text, session="s") for text in ("Kept", "Stale", "Undeleted"))
    expected = {kept.id: "Kept", stale.id: "Updated", "missing": "Missing"}
    client = SimpleNamespace(user="test_the_load_would_notice_a_lost_write", session="s", expected=expected)
    assert http_load.differences(own, [client]) == 3
