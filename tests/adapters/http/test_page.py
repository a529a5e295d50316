"""The inspector in headless Chromium, against a real server."""

import re
import shutil
from urllib.parse import urlencode

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

from biomem.adapters.cli import _demo
from biomem.adapters.http import create_app
from biomem.admin import _statistics

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(
    not CHROMIUM, reason="the inspector's tests need chromium on PATH (apt install chromium)"
)
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><u>x</u>'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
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


def ask(page, question):
    page.get_by_role("searchbox", name="Question").fill(question)
    page.keyboard.press("Enter")


def test_ask_shows_the_exact_text_and_why_and_changes_nothing(visit, demo, client):
    before = client.get("/inspector/revision").json(), _statistics.attention(demo._view, "asking")
    question, page = _demo.QUESTIONS[4], visit("ask")
    ask(page, question)
    for step in ("30", "45"):
        page.get_by_label("Budget slider").fill(step)
        budget = int(page.get_by_label("Budget in tokens").input_value())
        context = demo.context(question, budget=budget)
        expect(page.locator(".division")).to_contain_text(f"{context.tokens} of {budget} tokens")
        assert page.locator(".prompt pre").text_content() == context.text
    assert sum(map(int, page.locator(".division .legend b").all_text_contents())) == budget
    candidates = context.explain().candidates
    assert page.locator(".items .tag").all_text_contents() == [c.level for c in candidates if c.level != "DROPPED"]
    expect(page.locator(".items .gauges").first).to_contain_text(re.compile(r"relevance\d.*surprise\d.*decay\d"))
    page.get_by_role("button", name="Dropped").click()
    expect(page.locator(".reason").first).to_have_text(next(c.reason for c in candidates if c.level == "DROPPED"))
    page.get_by_label("Filter the candidates").fill("zeppelin")
    expect(page.locator(".items")).to_contain_text("no search route proposed it")

    page.get_by_label("In session").select_option("asking")
    page.get_by_label("Whole prompt").check()
    page.get_by_label("In session").select_option("new-year")
    expect(page.locator(".division")).to_contain_text("recent turns")
    expect(page.locator(".message").last).to_contain_text(question)
    assert sum(map(int, page.locator(".division .legend b").all_text_contents())) == budget
    page.get_by_label("Budget in tokens").fill("3")
    page.get_by_role("button", name="Raise it to").click()
    expect(page.locator(".message").last).to_be_visible()
    for tab, part in (("Session", ".heat"), ("Map", "canvas"), ("Facts", ".past")):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(part).first).to_be_visible()
    assert (client.get("/inspector/revision").json(), _statistics.attention(demo._view, "asking")) == before


def test_session_shows_each_turn_as_it_passes(visit, own):
    own.add("My cat Miso hates the vet.", session="chat")
    page = visit("session")
    expect(page.get_by_text("This session has passed no turn")).to_be_visible()
    sent = [
        own.context(text, session="chat").tokens for text in ("What does Miso hate?", "Why does Miso hate the vet?")
    ]
    expect(page.locator(".tokens td")).to_have_count(2)
    turns = _statistics.attention(own._view, "chat").turns
    for i, turn in enumerate(turns):
        (pressure,) = turn.pressures.values()
        labels = [
            page.locator(f".{row} td").nth(i).get_attribute("aria-label")
            for row in ("modes", "tension", "heat", "tokens")
        ]
        assert labels[:3] == [turn.mode.lower(), f"tension {turn.tension:.2f}", f"pressure {pressure:.2f}"]
        assert labels[3] == f"{sent[i]} tokens sent, of {turn.history_tokens} in the full history"
    page.locator(".heat button").click()
    expect(page.locator("aside .stored")).to_have_text("My cat Miso hates the vet.")


def test_the_map_draws_newcomers_in_place_and_opens_a_click(visit, own, client):
    first, _ = (
        own.add("I love rowing on the lake.", at="2025-01-01"),
        own.add("Taxes are due in April.", role="assistant"),
    )
    own.link(first.id, own.remember("The oars are in the shed.").id)
    page = visit("map")
    expect(page.get_by_text("3 points")).to_be_visible()
    found, box = client.post("/inspector/map", json={}).json(), page.locator("canvas").bounding_box()
    x, y = (box[side] / 2 + found[axis][0] * (box[side] / 2 - 12) for side, axis in (("width", "x"), ("height", "y")))

    def colour():
        script = """async (canvas, [x, y]) => {
            await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
            return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
        }"""
        return tuple(page.locator("canvas").evaluate(script, [x, y]))

    by_type = colour()
    assert by_type[3] > 0
    own.add("Jupiter has many moons.", role="assistant")
    expect(page.get_by_text("4 points")).to_be_visible()
    assert colour() == by_type
    page.get_by_label("Colour by").select_option("time")
    expect(page.locator(".scale")).to_have_text("2025-01-012025-09-06")
    assert colour() != by_type
    page.get_by_label("Colour by").select_option("surprise")
    expect(page.locator(".scale")).to_have_text(re.compile(r"^\d\.\d\d\d\.\d\d$"))
    page.get_by_label("Role").select_option("assistant")
    expect(page.get_by_text("2 points")).to_be_visible()
    assert colour()[3] == 0
    page.get_by_label("When").fill("whenever")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Clear the filters").click()
    page.get_by_label("Find").fill("rowing")
    expect(page.get_by_text(re.compile(r"4 points · \d found"))).to_be_visible()
    page.locator("canvas").click(position={"x": x, "y": y})
    expect(page.locator("aside .stored")).to_have_text(first.text)
    page.locator("aside").get_by_role("button", name="The oars are in the shed.").click()
    expect(page.locator("aside .stored")).to_have_text("The oars are in the shed.")


def test_facts_show_what_holds_and_what_it_replaced(visit):
    page = visit("facts")
    expect(page.get_by_text("Always give me distances in kilometres")).to_be_visible()
    page.get_by_role("searchbox").fill("leeds")
    expect(page.locator("tbody")).to_have_count(1)
    expect(page.locator("tbody strong", has_text="Edinburgh")).to_be_visible()
    expect(page.locator(".past")).to_contain_text(re.compile("Leeds.*replaced.*2025-01-11 to 2025-06"))
    page.get_by_role("searchbox").fill("zeppelin")
    expect(page.get_by_text("No fact matches")).to_be_visible()


def test_stored_html_stays_inert_even_without_the_content_policy(visit, demo):
    memory = demo.for_user(MARKUP)
    labels = {"session": MARKUP, "name": MARKUP, "id": MARKUP, "metadata": {MARKUP: MARKUP}}
    memory.update(memory.add(f"I live in Oslo. My kayak is red {MARKUP}", **labels).id, tags=[MARKUP])
    memory.add_document(f"Kayak care {MARKUP}", source=MARKUP, title=MARKUP)
    memory.context("Which kayak?", session=MARKUP)
    page = visit("ask", user=MARKUP, options={"bypass_csp": True})

    def inert(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("body :is(img[src=x], script, u)").count() == 0

    ask(page, "Which kayak?")
    for selector in (".prompt pre", ".items", "#whose"):
        inert(selector)
    page.get_by_role("tab", name="Session").click()
    inert(".heat")
    page.get_by_role("tab", name="Map").click()
    page.locator("canvas").press("ArrowLeft")
    inert(".tip")
    page.get_by_role("tab", name="Facts").click()
    inert("tbody")
    page.locator("tbody .quote").first.click()
    inert("aside .pairs")
    assert page.evaluate("window.ran") is None


def test_the_keyboard_reaches_a_record_and_the_theme_follows_the_system(visit):
    page = visit("session", options={"color_scheme": "dark"})
    expect(page.locator(".heat").first).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("tab", name="Map")).to_be_focused()
    canvas = page.locator("canvas")
    expect(canvas).to_be_visible()
    for _ in range(40):
        if page.evaluate("document.activeElement.tagName") != "CANVAS":
            page.keyboard.press("Tab")
    for key in ("ArrowUp", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("aside .stored")).not_to_be_empty()
    page.keyboard.press("Escape")
    expect(canvas).to_be_focused()
    page.keyboard.press("1")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox", name="Question")).to_be_focused()

    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")
    page.get_by_label("Switch between light and dark").press("Enter")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<u>x</u>'")


def test_each_state_says_what_to_do_next(visit, open_memory, start):
    memory = open_memory(embedder="none")
    memory.for_user("ada").add("Hello there.")
    outer = FastAPI()
    outer.mount("/memory", create_app(memory, api_key="test-key"))
    page = visit("facts", address=f"{start(outer).base_url}/memory/", key=None)
    for key, title in (("wrong", "This page needs the server's key"), ("test-key", "The server refused that key")):
        expect(page.get_by_text(title)).to_be_visible()
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.get_by_text("This memory is empty")).to_be_visible()
    # The page may also ask again by itself, so every request waits, and then every request fails.
    held, failing = [], []
    page.route("**/inspector/beliefs*", lambda route: route.abort() if failing else held.append(route))
    page.get_by_role("button", name="user: ada").click()
    expect(page.get_by_text("Reading the facts…")).to_be_visible()
    while not held:
        page.wait_for_timeout(10)
    failing.append(True)
    for route in held:
        route.abort()
    for _ in range(2):
        page.wait_for_event("requestfinished")  # Two polls, after which it has no cause to ask by itself.
    expect(page.get_by_role("alert")).to_contain_text("Check that biomem serve is still running")
    page.unroute("**/inspector/beliefs*")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("No facts yet")).to_be_visible()
    assert "key" not in page.url
    memory.close()
    expect(page.locator("#notice")).to_contain_text("This Memory is closed")
