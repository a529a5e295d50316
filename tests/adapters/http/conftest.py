import shutil
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from biomem import Memory
from biomem.adapters.cli import _demo
from biomem.adapters.http import create_app
from biomem.adapters.http._server import listen
from tests.conversations import DEMO_QUESTIONS

KEY = "test-key"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><u>x</u>'
expect.set_options(timeout=60_000)


@contextmanager
def running(app, port=0):
    """A real server on a free loopback port, as a client that has its key."""
    with listen("127.0.0.1", port) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_keep_alive=600))
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            headers = {"Authorization": f"Bearer {KEY}"}
            with httpx.Client(base_url=address, headers=headers, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The demo's conversation, which no test changes, and a client. Tests that write use `own`."""
    with Memory(tmp_path_factory.mktemp("served"), user="nadia", clock=lambda: _demo.NOW) as memory:
        memory.add_messages(_demo.messages())
        for question in DEMO_QUESTIONS[:4]:
            memory.context(question, session="asking", budget=300)
        with running(create_app(memory, api_key=KEY)) as client:
            yield memory, client


@pytest.fixture
def demo(served):
    return served[0]


@pytest.fixture
def client(served):
    served[1].params = {}
    return served[1]


@pytest.fixture
def own(demo, client, request):
    """An empty memory in the served store, which `client` then names."""
    client.params = {"user": request.node.name[:200]}
    return demo.for_user(request.node.name[:200])


@pytest.fixture
def start():
    """Runs an app of the test's own."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(running(app))


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("the inspector's tests need chromium on PATH (apt install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, client):
    """Opens the page. Afterwards, it must have thrown nothing, and have asked no other server for anything."""
    faults, pages = [], []

    def visit(view, *, address=None, options=None, **link):
        address = address or f"{client.base_url}/"
        pages.append(page := browser.new_page(**options or {}))
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        link = {"key": "test-key", "view": view, **client.params, **link}
        page.goto(f"{address}#{urlencode({name: value for name, value in link.items() if value})}")
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []
