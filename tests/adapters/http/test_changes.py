"""Pinning, correcting, hiding and erasing in the inspector, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from biomem import Settings
from biomem.adapters.http import create_app
from tests.adapters.http.conftest import MARKUP
from tests.servers import chroma_server, postgres  # noqa: F401


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def press(page, name):
    page.locator("aside").get_by_role("button", name=name, exact=True).click()


@pytest.mark.parametrize("ledger", ["SQLite", "PostgreSQL"])
def test_a_record_is_corrected_redacted_and_erased(visit, open_memory, start, request, ledger):
    servers = ledger == "PostgreSQL" and {
        "database_url": request.getfixturevalue("postgres").new_database(),
        "chroma_url": request.getfixturevalue("chroma_server").url,
    }
    memory = open_memory(embedder="none", settings=Settings(**servers or {}))
    # A browser takes this id for a step up in a path, and turns these line ends into its own.
    record, kept = memory.add("My PIN is 4417.\r\nKeep it safe.", id=".."), memory.add("I live in Oslo.")
    page = visit("records", address=f"{start(create_app(memory, api_key='test-key')).base_url}/")
    page.get_by_role("button", name="My PIN is 4417.").click()
    press(page, "Edit")
    page.get_by_label("Text", exact=True).fill("   ")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("text is empty")
    page.get_by_label("Text", exact=True).fill("My PIN is 4471.\nKeep it safe.")
    confirm(page, "Save")
    expect(page.locator("aside .earlier")).to_contain_text("4417")
    assert memory.get("..").text == "My PIN is 4471.\r\nKeep it safe."
    assert [version.text for version in memory.versions("..")] == [record.text]

    press(page, "Edit")
    page.get_by_label("Text", exact=True).fill("My PIN is secret.")
    page.get_by_label("Redact").check()
    confirm(page, "Save")
    expect(page.locator("body")).not_to_contain_text("My PIN is 44")
    assert (memory.get("..").text, memory.versions("..")) == ("My PIN is secret.", [])

    press(page, "Erase")
    confirm(page, "Erase")
    expect(page.locator("main")).not_to_contain_text("My PIN")
    expect(page.locator("aside")).to_be_hidden()
    assert [each.id for each in memory.history()] == [kept.id]


def test_the_keyboard_confirms_or_cancels_and_keeps_its_place(visit, own):
    record = own.add(f"My kayak is red {MARKUP}")
    page = visit("records", record=record.id, options={"bypass_csp": True})
    erase, dialog = page.get_by_role("button", name="Erase"), page.get_by_role("dialog", name="Erase this record?")
    for cancelling in ("Enter", "Escape"):
        erase.press("Enter")
        expect(dialog.get_by_role("button", name="Cancel")).to_be_focused()
        expect(dialog).to_contain_text(MARKUP)
        assert page.locator("body :is(img[src=x], script, u)").count() == 0
        own.add(f"Before {cancelling}, the page behind is drawn again.")
        expect(page.locator("aside .links")).to_contain_text("drawn again")
        page.keyboard.press("1")
        page.keyboard.press(cancelling)
        expect(dialog).to_have_count(0)
        expect(erase).to_be_focused()
    assert "view=records" in page.url
    page.keyboard.press("Enter")
    for _ in range(5):
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.matches('body, dialog *')")
    assert own.get(record.id)
    dialog.get_by_role("button", name="Erase").press("Enter")
    expect(page.locator("#done")).to_have_text("Erased.")
    expect(page.locator("main")).to_be_focused()
    assert own.get(record.id) is None


def test_going_back_cancels_a_confirmation(visit, own):
    record = own.add("My kayak is red.")
    page = visit("records")
    page.get_by_role("button", name=record.text).click()
    press(page, "Erase")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("aside")).to_be_hidden()
    assert own.get(record.id)


def test_the_profile_is_pinned_corrected_and_removed(visit, own):
    own.add("I'm severely allergic to peanuts.", session="a")
    own.add("Never use emojis.", session="b")
    page = visit("profile")
    expect(page.locator("main h2")).to_have_text(["Rules", "Needs"])
    rule, need = page.locator(".rows li").first, page.locator(".rows li").last
    need.get_by_role("button", name="Pin").click()
    assert not any(entry.pinned for entry in own.profile())
    confirm(page, "Pin")
    expect(need.get_by_role("button", name="Unpin")).to_be_focused()
    need.get_by_role("button", name="Correct").click()
    expect(page.get_by_label("New wording")).to_have_value("I'm severely allergic to peanuts.")
    page.get_by_label("New wording").fill(f"I'm allergic to cashews {MARKUP}")
    confirm(page, "Save")
    expect(need).to_contain_text(MARKUP)
    rule.get_by_role("button", name="Remove").click()
    confirm(page, "Remove")
    expect(page.locator("main h2")).to_have_text(["Needs"])
    assert [(entry.text, entry.pinned) for entry in own.profile()] == [(f"I'm allergic to cashews {MARKUP}", True)]


def test_an_edit_starts_from_the_stored_text_and_never_from_a_mask(visit, own):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    entry = own.add_to_profile(f"I deploy with the token {token} every day.")
    stored = own.get(entry.record.id).text
    page = visit("profile")
    page.get_by_role("button", name="Correct").click()
    assert page.get_by_label("New wording").input_value() in ("", stored)
    page.keyboard.press("Escape")
    page.locator(".rows .quote").click()
    press(page, "Edit")
    box = page.get_by_label("Text", exact=True)
    expect(box).to_have_value(stored)
    box.fill(box.input_value().replace("day", "week"))
    confirm(page, "Save")
    assert own.get(entry.record.id).text == f"I deploy with the token {token} every week."


def test_all_scopes_are_read_until_one_is_chosen_and_a_record_is_hidden_and_unhidden(visit, demo, own, client):
    shop, blog = (demo.for_user(client.params["user"], scope=scope) for scope in ("shop", "blog"))
    own.add("I live in Oslo.", session="chat")
    record = shop.add("The shop's kayak is red.", session="chat", expires="2031-05-01T12:00")
    blog.add("The blog's kayak is blue.", session="chat")
    page = visit("records")
    expect(page.locator(".rows .clamp")).to_have_count(3)
    page.get_by_role("button", name=record.text).click()
    expect(page.locator("aside .pairs")).to_contain_text("scopeshopexpires2031-05-01 12:00")
    press(page, "Hide")
    confirm(page, "Hide")
    expect(page.locator("aside")).to_contain_text("Hidden: it is stored")
    assert "red" not in shop.context("What colour is the kayak?").text
    page.get_by_label("Only what is hidden").check()
    expect(page.locator(".rows .clamp")).to_have_text([record.text])

    page.get_by_label("Scope", exact=True).select_option("blog")
    expect(page.get_by_text("Nothing is hidden")).to_be_visible()
    page.get_by_label("Only what is hidden").uncheck()
    assert "scope=blog" in page.url
    page.reload()
    expect(page.locator(".rows .clamp")).to_have_text(["The blog's kayak is blue.", "I live in Oslo."])
    page.get_by_label("Scope", exact=True).select_option(label="outside any scope")
    expect(page.locator(".rows .clamp")).to_have_text(["I live in Oslo."])
    page.get_by_label("Scope", exact=True).select_option("shop")
    page.get_by_role("button", name="Unhide").click()
    confirm(page, "Unhide")
    assert "red" in shop.context("What colour is the kayak?").text


def test_a_memory_with_all_hidden_still_lists_it_and_a_librarys_record_has_no_buttons(visit, open_memory, start):
    store = open_memory(embedder="none")
    shared = store.library("handbook").add_document("Badges are blue.", source="badges")
    memory = store.for_user("ada", libraries=["handbook"])
    memory.hide(memory.add("My kayak is red.").id)
    page = visit("records", address=f"{start(create_app(memory, api_key='test-key')).base_url}/", record=shared.id)
    expect(page.locator("main").get_by_role("button", name="Unhide")).to_be_visible()
    expect(page.locator("aside .stored")).to_have_text(shared.text)
    expect(page.locator("aside .actions")).to_have_count(0)


def test_a_change_reaches_one_record_where_scopes_use_the_same_id(visit, demo, client):
    views = {scope: demo.for_user("twins", scope=scope) for scope in (None, "shop", "blog")}
    for scope, view in views.items():
        view.add(f"Said in {scope}.", id="1")
    page = visit("records", user="twins")
    page.get_by_role("button", name="Said in shop.").click()
    press(page, "Erase")
    expect(page.get_by_role("dialog")).to_contain_text("Said in shop.")
    confirm(page, "Erase")
    expect(page.locator(".rows .clamp")).to_have_text(["Said in blog.", "Said in None."])
