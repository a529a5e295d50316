"""The inspector in headless Chromium, against a real server."""

import re

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

from biomem.adapters.http import create_app
from biomem.admin import _statistics
from tests.adapters.http.conftest import MARKUP, running
from tests.conversations import DEMO_QUESTIONS


def ask(page, question):
    page.get_by_role("searchbox", name="Question").fill(question)
    page.keyboard.press("Enter")


def test_ask_shows_the_exact_text_and_why_and_changes_nothing(visit, demo, client):
    before = client.get("/inspector/revision").json(), _statistics.attention(demo._view, "asking")
    question, page = DEMO_QUESTIONS[4], visit("ask")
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
    budget = demo.settings.prompt_budget
    expect(page.locator(".division")).to_contain_text(f"of {budget:,} tokens")
    expect(page.locator(".division")).to_contain_text("recent turns")
    expect(page.locator(".message").last).to_contain_text(question)
    assert sum(int(n.replace(",", "")) for n in page.locator(".division .legend b").all_text_contents()) == budget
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
    memory = demo.for_user(MARKUP, scope=MARKUP)
    labels = {"session": MARKUP, "name": MARKUP, "id": MARKUP, "metadata": {MARKUP: MARKUP}}
    memory.update(memory.add(f"My kayak is red {MARKUP}", **labels).id, tags=[MARKUP])
    memory.add_to_profile(f"Always sign with {MARKUP}", kind="rule")
    memory.add_document(f"Kayak care {MARKUP}", source=MARKUP, title=MARKUP)
    memory.context("Which kayak?", session=MARKUP)
    page = visit("ask", user=MARKUP, options={"bypass_csp": True})

    def inert(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("body :is(img[src=x], script, u)").count() == 0

    ask(page, "Which kayak?")
    for selector in (".prompt pre", ".items", "#whose", "#scope"):
        inert(selector)
    page.get_by_role("tab", name="Session").click()
    inert(".heat")
    page.get_by_role("tab", name="Map").click()
    page.locator("canvas").press("ArrowLeft")
    inert(".tip")
    page.get_by_role("tab", name="Facts").click()
    inert(".rules")
    for tab in ("Profile", "Records"):
        page.get_by_role("tab", name=tab).click()
        inert(".listing")
    page.locator(".rows .quote").last.click()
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
    expect(page.get_by_role("alert")).to_contain_text("Check that biomem serve is still running")
    page.unroute("**/inspector/beliefs*")
    expect(page.get_by_text("No facts yet")).to_be_visible()
    assert "key" not in page.url
    memory.close()
    expect(page.locator("#notice")).to_contain_text("This Memory is closed")


RULES = {"role": "system", "content": "Follow the shop's policy on returns. " * 150}
TOOLS = [{"type": "function", "function": {"name": "search", "description": "Find it. " * 40, "parameters": {}}}]


def chat(memory, turns, **options):
    """An app's conversation, and the prompt of each turn."""
    messages, prompts = [RULES], []
    for i in range(turns):
        messages.append({"role": "user", "content": f"Where is parcel {i}? " + "It has been a long wait. " * 8})
        prompts.append(memory.assemble(messages, session="chat", tools=TOOLS, **options))
        messages.append({"role": "assistant", "content": f"Parcel {i} is at depot {i}."})
    memory.add_messages(messages[-1:], session="chat")
    return messages, prompts


def test_what_was_sent_and_the_full_history_count_the_same_things(visit, own):
    _, prompts = chat(own, 3)
    expect(visit("session").locator(".figures dd").nth(4)).to_have_text(f"{sum(p.tokens for p in prompts):,}")
    turns = _statistics.attention(own._view, "chat").turns
    assert [(turn.tokens, turn.history_tokens) for turn in turns] == [(p.tokens, p.tokens) for p in prompts]


def test_the_whole_prompt_is_the_one_that_the_app_would_get(visit, own):
    messages, _ = chat(own, 12, budget=1700, reserve=50)
    asked = {"role": "user", "content": "Which depot has parcel 1?"}
    real = own.assemble([*messages, asked], session="chat", budget=1700, reserve=50, tools=TOOLS, advance=False)
    assert len(real.messages) < len(messages)
    page = visit("ask", q=asked["content"], **{"in": "chat"})
    page.get_by_label("Whole prompt").check()
    expect(page.locator(".division")).to_contain_text(f"{real.tokens + 50:,} of 1,700 tokens")
    assert page.locator(".message pre").all_text_contents() == [message["content"] for message in real.messages[1:]]


def test_the_filter_searches_all_of_a_candidates_text(visit, own):
    own.add("How do I care for my kayak?")
    filler = " ".join(f"Step {i}: rinse the kayak's hull well." for i in range(80))
    own.add(f"{filler} Then post it by zeppelin.", role="assistant")
    page = visit("ask", q="How do I rinse my kayak?", budget=100)
    page.get_by_label("Filter the candidates").fill("Zeppelin")
    expect(page.locator(".items details")).to_have_count(1)
    expect(page.locator(".items .found")).to_contain_text("post it by zeppelin")


def test_facts_quote_the_sentence_and_what_ended_it(visit, own):
    said = [
        "Hello again, and thanks for yesterday. I live in Leeds.",
        "I work at Acme.",
        "Always answer in French.",
        "What a month it has been. I moved to Edinburgh.",
        "I no longer work at Acme.",
        "From now on, always answer in German.",
    ]
    for day, text in enumerate(said, 1):
        own.add(text, session=f"day {day}", at=f"2025-03-0{day}")
    page = visit("facts")
    for row, old, new in (
        ("tr.past", "I live in Leeds.", "I moved to Edinburgh."),
        ("tr.past", said[1], said[4]),
        (".rules li", said[2], said[5]),
    ):
        expect(page.locator(row, has_text=old).locator(".clamp")).to_have_text([old, new])


def test_the_page_recovers_when_the_server_is_back(visit, demo):
    app = create_app(demo, api_key="test-key")
    with running(app) as first:
        page = visit("ask", address=f"{first.base_url}/")
        expect(page.locator("#whose")).to_be_visible()
    ask(page, DEMO_QUESTIONS[1])
    expect(page.locator("main")).to_contain_text("isn't answering")
    with running(app, first.base_url.port):
        expect(page.locator(".prompt pre")).to_contain_text("sesame")
        expect(page.locator("#pulse")).to_have_text("live")


def test_the_date_field_says_what_it_does(visit, own):
    own.add("My kayak is red.", at="2025-08-01")
    page = visit("ask", q="What colour is my kayak?")
    page.get_by_label("Today's date").fill("2025-03-01")
    expect(page.locator(".prompt pre")).to_contain_text('today="2025-03-01')
    expect(page.get_by_text("later records are still used")).to_be_visible()


def test_the_maps_examples_scale_and_counts_follow_the_zone_and_the_filters(visit, open_memory, start):
    memory = open_memory(embedder="none", timezone="Pacific/Auckland")
    for at in ("2024-05-01T06:00", "2024-05-20T06:00", "2025-06-10T06:00"):
        memory.add("I love rowing.", at=at)
    client = start(create_app(memory, api_key="test-key"))
    page = visit("map", address=f"{client.base_url}/", colour="time")
    expect(page.locator(".scale")).to_have_text("2024-05-012025-06-10")
    examples = [option.get_attribute("value") for option in page.locator("#whens option").all()]
    for example in [page.get_by_label("When").get_attribute("placeholder"), *examples]:
        assert client.post("/inspector/map", json={"time_range": example}).is_success, example
    page.get_by_label("When").fill("May 2024")
    page.keyboard.press("Enter")
    expect(page.locator(".chip b")).to_have_text(["2"])


def test_reload_and_back_keep_the_question_and_the_session(visit):
    page, (first, second) = visit("ask"), DEMO_QUESTIONS[:2]
    question = page.get_by_role("searchbox", name="Question")
    page.get_by_label("In session").select_option("new-year")
    ask(page, first)
    ask(page, second)
    page.get_by_role("tab", name="Session").click()
    page.get_by_role("combobox", name="Session").select_option("training-plan")
    page.reload()
    expect(page.get_by_role("combobox", name="Session")).to_have_value("training-plan")
    page.go_back()
    expect(page.get_by_role("combobox", name="Session")).to_have_value("asking")
    page.go_back()
    expect(question).to_have_value(second)
    expect(page.locator(".prompt pre")).to_contain_text("sesame")
    page.go_back()
    expect(question).to_have_value(first)
    expect(page.get_by_label("In session")).to_have_value("new-year")
    assert "key" not in page.url


def test_on_a_phone_the_chart_is_in_sight_and_no_view_is_too_wide(visit):
    page = visit("session", options={"viewport": {"width": 375, "height": 740}})
    bar, label = page.locator(".tokens td").last, page.locator(".tokens th")
    expect(bar).to_be_in_viewport(ratio=1)
    assert bar.bounding_box()["x"] >= label.bounding_box()["x"] + label.bounding_box()["width"]
    views = {"Ask": ".state", "Map": "canvas", "Facts": ".past", "Profile": ".rows", "Records": ".rows"}
    for name, part in views.items():
        expect(tab := page.get_by_role("tab", name=name)).to_be_in_viewport(ratio=0.99)
        tab.click()
        expect(page.locator(part).first).to_be_visible()
        assert page.locator("main").evaluate("main => main.scrollWidth <= Math.min(main.clientWidth, 375)"), name
