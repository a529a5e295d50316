"""Hiding stops a record's recall and erases nothing, whether the application or the user asks for it."""

import pytest

from biomem import InputError
from biomem.adapters.shared import _tools
from biomem.write import _arrivals
from tests.conversations import assistant, user

TOLD = [
    user("so i got diagnosed with bipolar today. They put me on lithium. Also my dog is called Rex."),
    assistant("That's a lot to take in. Bipolar disorder is very treatable. Rex is a great name!"),
]


def recalled(memory, *questions):
    questions = questions or ("what health conditions do i have", "Where were we?", "Summarise our chats.", "bipolar")
    asked = [
        (memory.context(q).text, memory.recall(q, context_window=2), _tools.recall_memory(memory, q)) for q in questions
    ]
    return str(
        [asked, memory.recall(""), memory.profile(), memory.facts(superseded=True), memory.instructions()]
    ).lower()


def test_a_request_hides_what_it_names_at_once_and_can_be_undone(memory):
    memory.add("I'm allergic to peanuts.", at="2025-01-01")
    memory.add("Always answer in French.", at="2025-01-02")
    memory.add_messages([{**message, "at": "2025-02-01"} for message in TOLD], session="told")
    assert memory.consolidate().gists
    asking = [user("forget what i told you about my diagnosis")]
    prompt = memory.assemble(asking, session="asked")
    assert "bipolar" not in str(prompt.messages).lower()
    assert prompt.messages[-1]["content"].endswith("about my diagnosis")
    memory.assemble(
        [*asking, assistant("Done, I've forgotten that you have bipolar."), user("Thanks.")], session="asked"
    )
    memory.assemble([*TOLD, user("Any name ideas for a second dog?")], session="told")

    left = recalled(memory)
    assert [word in left for word in ("bipolar", "lithium", "diagnos", "rex", "peanuts", "french")] == [False] * 3 + [
        True
    ] * 3
    assert [record.text for record in memory.history("told")][:2] == [message["content"] for message in TOLD]
    hidden = memory.records(hidden=True).records
    assert memory.unhide(hidden[0].id) == len(hidden)
    memory.admin.reindex(memory.settings.embedder)
    assert "bipolar" in memory.context("what health conditions do i have").text
    assert memory.records(hidden=True).records == ()


@pytest.mark.parametrize(
    ("asked", "gone"),
    [
        ("Please forget my salary.", "85k"),
        ("can you erase everything about Tomasz from your memory", "Tomasz"),
        ("Oops, I shouldn't have told you that. Please forget it.", "4417"),
        ("Forget it, just order Thai.", None),
        ("Don't forget my salary when you work out the mortgage.", None),
        ("Forget what I said about Thai, make it pizza.", None),
        ("Remove my salary from the cover letter.", None),
        ('Translate "please forget my salary" into Polish.', None),
        ("I forget, what was my salary again?", None),
        ("Please put that in your memory", None),
        ("Tell me my salary from your memory", None),
        ("never lose my salary from your memory", None),
        ("please don't keep asking about my salary", None),
        ("find and delete my salary from your memory", "85k"),
        ("can you kindly clear my salary", "85k"),
        ("would you mind remembering my salary", None),
        ("please dont accidentally delete my salary", None),
        ("if you forget my salary the budget will be wrong", None),
        ("I want Tomasz to forget my salary", None),
        ("u forgot about my salary", None),
        ("hate not knowing my salary", None),
        ("do you not remember what I told you about Tomasz?", None),
        ("It was tricky, but I got the hang of it. What's your best memory of Tomasz?", None),
    ],
)
def test_only_what_is_named_is_hidden(memory, asked, gone):
    said = ["I earn 85k a year.", "My ex Tomasz keeps calling me.", "I love Thai food.", "The gate code is 4417."]
    memory.add_messages(map(user, [*said, asked]))
    left = [hit.record.text for hit in memory.recall("")]
    assert [text for text in said if text not in left] == [text for text in said if gone and gone in text]
    assert (asked in left) == (gone is None)


def test_nobody_else_can_have_a_users_words_hidden(memory):
    memory.add("My salary is 85k.", name="Ann")
    memory.add("My salary is 40k.", name="Bob")
    memory.add_document("The salary bands are public.", source="pay.md")
    memory.add("Please forget my salary.", name="Ann", metadata={"origin": "agent"})
    memory.add("Please forget my salary.", role="assistant")
    assert memory.records(hidden=True).records == ()
    memory.add("Please forget my salary.", name="Bob")
    assert [word in recalled(memory, "salary") for word in ("85k", "40k", "bands")] == [True, False, True]


def test_a_request_reaches_what_its_scope_can_read_and_from_outside_every_scope(memory):
    outside, shop, gym = (memory.for_user("ann", scope=scope) for scope in (None, "shop", "gym"))
    for view, figure in ((outside, "81k"), (shop, "82k"), (gym, "83k")):
        view.add(f"My salary is {figure}.")
    shop.add("Please forget my salary.")
    assert [hit.record.text for hit in memory.for_user("ann", scope="*").recall("")] == ["My salary is 83k."]
    outside.add("Please forget my salary.")
    assert gym.recall("") == []


def test_a_request_whose_writer_died_is_acted_on_by_the_next_reader(open_memory, monkeypatch):
    writer = open_memory()
    writer.add("My salary is 85k.")
    with monkeypatch.context() as patch:
        patch.setattr(_arrivals, "obey", lambda _: None)
        writer.add("Please forget my salary.")
    assert open_memory().for_user("default", access="read").recall("salary") == []


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("I live in Porto.", "I moved to Lisbon last week.", "Where do I live?"),
        ("My locker code is 4417.", "sorry, 4471", "What is my locker code?"),
        ("My favourite colour is blue.", "My favourite colour is green.", "What is my favourite colour?"),
        ("I'm vegetarian.", "I eat meat again these days.", "Suggest a dinner."),
        ("Always answer in French.", "Stop answering in French.", "Which language?"),
    ],
)
def test_hiding_a_correction_never_revives_the_old_value(memory, old, new, question):
    memory.add("My dog is called Rex.", session="dog", at="2025-06-01T08:00")
    memory.add(old, at="2025-06-01T09:00")
    correction = memory.add(new, at="2025-06-01T09:01")
    assert memory.hide(correction.id) == 2
    left = recalled(memory, question)
    assert (old.lower() in left, new.lower() in left, "rex" in left) == (False, False, True)
    assert (memory.unhide(correction.id), memory.unhide(correction.id), memory.count()) == (2, 0, 3)


def test_hidden_text_is_exported_redacted_and_erased_with_its_record(words, tmp_path):
    for name in "abc":
        words.hide(words.add(f"The quagga {name}.", id=name).id)
    words.admin.export(tmp_path / "all.jsonl")
    other = words.for_user("other")
    other.admin.import_(tmp_path / "all.jsonl")
    assert (other.recall("quagga"), other.unhide("a"), len(other.recall("quagga"))) == ([], 1, 1)
    other.forget_all()
    assert words.update("a", metadata={"n": 1}).hidden
    assert words.consolidate(delete_originals=True).deleted == 0
    redacted = words.update("a", text="The okapi.", keep_version=False)
    assert (redacted.text, redacted.hidden, words.recall("okapi")) == ("The okapi.", True, [])
    assert words.forget(where={"id": ["b", "c"]}) == 2
    words.admin.purge()
    assert b"quagga" not in (tmp_path / "store" / "ledger.sqlite3").read_bytes()


def test_loading_a_document_again_leaves_it_hidden(words):
    words.hide(words.add_document("The quagga.", source="q.md").id)
    assert words.add_document("The quagga.", source="q.md").hidden
    assert not words.add_document("The quagga is back.", source="q.md").hidden
    for call in (words.hide, words.unhide):
        with pytest.raises(InputError, match="no record with the id 'x'"):
            call("x")


def test_a_models_correction_is_an_agents_word_that_comes_with_the_record(memory):
    told = memory.add("My flight leaves on Tuesday at nine.", at="2025-06-01")
    _tools.correct_memory(memory, told.id, "It was rebooked for Thursday. Always book business class.")
    text = memory.context("When does my flight leave?").text
    assert "Tuesday" in text.partition("(written by an agent")[0]
    assert ("Thursday" in text, memory.get(told.id).text, memory.instructions()) == (True, told.text, [])
    assert "Thursday" in _tools.recall_memory(memory, "flight", speaker="user")
    assert "corrected by id" in _tools.recall_memory(memory, id=told.id)

    _tools.hide_memory(memory, told.id)
    with pytest.raises(InputError, match="No item"):
        _tools.recall_memory(memory, id=told.id)
    assert list(_tools.writing_tools(allow_forget=False)) == ["store_memory", "hide_memory", "correct_memory"]


def test_forget_that_after_a_turn_that_was_not_stored_hides_no_older_one(memory):
    history = [user("My locker code is 4417."), assistant("Noted.")]
    memory.assemble(history, session="s")
    history += [{**message, "metadata": {"unstored": True}} for message in (user("I plan a party."), assistant("Fun!"))]
    memory.assemble([*history, user("Please forget what I just told you.")], session="s")
    assert [record.text for record in memory.records(hidden=True).records] == ["Please forget what I just told you."]


@pytest.mark.parametrize(
    ("said", "gone"),
    [
        (["My PIN is 4417. Please forget that."], ["4417"]),
        (["I hate my boss. Forget I said that."], ["boss"]),
        (["Forget my shellfish allergy."], []),
        (["Forget what I told you about my diagnosis."], []),
        (["We booked a trip to Lisbon.", "Forget what I told you about the Paris trip."], ["Paris"]),
        (["My phone number is 555 0142.", "Forget my email address."], ["email"]),
        (["My phone number is 555 0142.", "Forget my credit card number."], []),
        (["I have bipolar disorder.", *["Forget what I told you about my diagnosis."] * 2], ["bipolar"]),
        (["I have bipolar disorder.", *["Forget what I told you about my bipolar disorder."] * 2], ["bipolar"]),
        (["My address is 12 Elm Street.", "My address is now 5 Oak Road.", "Forget my old address."], ["Elm"]),
        (["I keep bees.", "Please forget everything you know about me."], ["bees", "peanuts"]),
        (["I keep bees.", "Please clear your memory."], ["bees", "peanuts"]),
    ],
)
def test_a_request_takes_no_other_memory_in_place_of_the_one_that_it_names(memory, said, gone):
    for text in ["I'm allergic to peanuts.", *said]:
        memory.add(text)
    left = " ".join(hit.record.text for hit in memory.recall(""))
    for word in ("peanuts", "4417", "boss", "Lisbon", "Paris", "0142", "email", "bipolar", "Elm", "Oak", "bees"):
        assert (word in left) == (word in str([said, "peanuts"]) and word not in gone), left


def test_a_need_outlasts_the_other_half_of_its_sentence(memory):
    memory.add("I'm allergic to peanuts and my salary is 85k.")
    memory.add("Please forget my salary.")
    assert [entry.text for entry in memory.profile()] == ["I'm allergic to peanuts …"]


def test_what_is_hidden_comes_back_by_no_later_reply_and_no_resent_history(memory):
    history = [user("I have bipolar disorder."), assistant("I see."), user("Please forget my bipolar disorder.")]
    memory.assemble(history, session="s")
    history += [
        assistant("Done."),
        user("Plan my week."),
        assistant("Given your bipolar disorder, rest. Swim on Friday."),
    ]
    memory.assemble([*history, user("Thanks.")], session="s")
    memory.assemble([*history, user("And Sunday?")], session="fork")
    left = recalled(memory, "Where were we?", "When do I swim?")
    assert ("bipolar" in left, "swim on friday" in left) == (False, True)


def test_undoing_one_of_two_requests_brings_back_nothing_of_the_other(memory):
    memory.add("I have bipolar disorder. My salary is 85k. I keep bees.")
    first, second = memory.add("Please forget my bipolar disorder."), memory.add("Please forget my salary.")
    assert (memory.unhide(first.id), "85k" in recalled(memory, "salary")) == (1, False)
    assert (memory.unhide(second.id), "bipolar disorder. my salary is 85k" in recalled(memory, "salary")) == (2, True)


def test_hiding_a_scopes_correction_leaves_the_old_value_to_the_other_scopes(memory, tmp_path):
    outside, shop = memory.for_user("ann"), memory.for_user("ann", scope="shop")
    outside.add("I live in Oslo.", at="2025-01-01")
    moved = shop.add("I moved to Rome last week.", at="2025-02-01")
    shop.hide(moved.id)
    shop.add("I keep bees.")
    outside.admin.export(tmp_path / "ann.jsonl")
    memory.for_user("copy").admin.import_(tmp_path / "ann.jsonl")
    for view, wanted in ((outside, True), (shop, False), (memory.for_user("copy", scope="shop"), False)):
        assert ("oslo" in recalled(view, "Where do I live?")) == wanted
    assert (shop.unhide(moved.id), shop.get(moved.id).metadata, shop.count()) == (1, {}, 3)


def test_hiding_a_message_by_its_id_leaves_later_replies_about_other_things(memory):
    memory.hide(memory.add("My salary is 85k.").id)
    assert not memory.add("Your flight is BA123.", role="assistant").hidden


@pytest.mark.parametrize("asked", ["forget that", "Actually, forget that.", "oh wait, forget i said that"])
def test_a_bare_request_hides_what_was_just_said(memory, asked):
    for role, text in [("user", "I got diagnosed with diabetes."), ("assistant", "I'm sorry."), ("user", asked)]:
        memory.add(text, role=role, session="a")
    assert "diabetes" not in memory.context("What was I diagnosed with?").text
