"""Credentials stay in the store, and out of all that is recalled from it."""

import json
from pathlib import Path

import pytest

from biomem import Settings
from biomem.adapters.langchain import BiomemRetriever
from biomem.adapters.llamaindex import BiomemRetriever as NodeRetriever
from biomem.adapters.shared._tools import recall_memory
from biomem.admin._sources import sources
from tests.credentials import BODY, KEY, leaks, noise, pem

PASSWORD = noise(14)
SAID = f"Deploy fails with 401. My env has PAYMENTS_KEY={KEY} and postgres://app:{PASSWORD}@db.example.test/shop"
MASKED = SAID.replace(KEY, "[masked]").replace(PASSWORD, "[masked]")
ASKED = "Why was the deploy failing?"
WITH_PEM = f"The deploy certificate is rejected.\n{pem(BODY)}\nIt was issued for the staging gateway."


def test_every_recall_is_masked_and_the_store_is_not(memory):
    said = memory.add(SAID, metadata={"api_key": PASSWORD, "order": "W2378156"})
    again = memory.add(SAID.replace("401", "403"))
    context = memory.context(ASKED)
    assert f"user: {MASKED}" in context.text
    records = [
        *(item.record for item in context.items),
        *(hit.record for hit in [*memory.recall(ASKED), *memory.recall(""), *memory.neighbors(again.id)]),
    ]
    own = [record for record in records if record.id == said.id]
    assert [(r.text, r.message["content"], r.metadata) for r in own] == 4 * [
        (MASKED, MASKED, {"api_key": "[masked]", "order": "W2378156"})
    ]
    shown = [
        context.items,
        context.explain().to_dict(),
        memory.context(ASKED, budget=1).explain().to_dict(),
        BiomemRetriever(memory=memory, user="default").invoke(ASKED),
        [found.node.to_dict() for found in NodeRetriever(memory=memory, user="default").retrieve(ASKED)],
        recall_memory(memory, ASKED),
        recall_memory(memory, id=said.id),
        memory.assemble([{"role": "user", "content": ASKED}], session="later").messages,
    ]
    assert all("Deploy fails" in str(each) for each in shown)
    assert leaks(KEY, shown) + leaks(PASSWORD, shown) == []
    memory.admin.export("all.jsonl")
    assert memory.get(said.id) == memory.history()[0] == said
    assert (said.text, KEY in Path("all.jsonl").read_text()) == (SAID, True)


def test_scopes_and_libraries_are_masked(memory):
    memory.add(SAID)
    memory.library("runbooks").add_document(f"A failing deploy is retried with {KEY}.", source="deploy.md")
    context = memory.for_user("default", scope="shop", libraries=["runbooks"]).context(ASKED)
    assert (MASKED in context.text, "retried with [masked]." in context.text) == (True, True)


def test_the_live_thread_is_sent_as_it_is(memory):
    thread = [{"role": "user", "content": SAID}, {"role": "assistant", "content": "I see."}]
    thread.append({"role": "user", "content": ASKED})
    assert memory.assemble(thread, session="now").messages == thread


def test_the_setting_decides_when_it_is_read(open_memory):
    plain = open_memory(settings=Settings(mask_credentials=False))
    plain.add(SAID)
    assert (SAID in plain.context(ASKED).text, plain.recall(ASKED)[0].record.text) == (True, SAID)
    assert MASKED in open_memory().context(ASKED).text


@pytest.mark.parametrize("role", ["user", "tool", "document"])
def test_no_cut_shows_a_part_of_a_key_or_breaks_the_budget(memory, count, role):
    text = WITH_PEM + "".join(f"\nGateway {n} logs in at redis://:{n}q@cache{n}." for n in range(12))
    if role == "document":
        record = memory.add_document(f"# Deploy {KEY}\n\n{text}", source="deploy.md")
    else:
        record = memory.add(json.dumps({"log": text}) if role == "tool" else text, role=role)
    shown = []
    for budget in (40, 70, 110, 200, 400, 900, 3000):
        for query in ("Which deploy certificate was rejected?", f"gateway {BODY[640:704]}"):
            context = memory.context(query, budget=budget)
            assert count(context.text) == context.tokens <= budget
            shown += [context.text, context.items, context.explain().candidates]
            shown += [BiomemRetriever(memory=memory, user="default", budget=budget).invoke(query)]
    shown += [recall_memory(memory, id=record.id, offset=offset, budget=150) for offset in (0, 70, 300)]
    assert "[masked]" in context.text
    assert leaks(BODY, shown) + leaks(KEY, shown) == []
    assert "\\ufdd0" not in str(shown)


def test_a_citation_has_the_stored_lines_and_no_credential(memory):
    text = f"# Keys\n\n{pem(BODY)}\n\n# Refunds\n\nRefunds take nine days."
    memory.add_document(text, source=f"https://ann:{PASSWORD}@example.test/{KEY}/a", title=f"Notes on {KEY}")
    context = memory.context("How long do refunds take?")
    assert context.items[0].citation.location.endswith(str(text.count("\n") + 1))
    assert leaks(KEY, [context.text, context.items]) + leaks(PASSWORD, [context.text, context.items]) == []


def test_a_tools_call_is_masked_beside_its_result(memory):
    arguments = json.dumps({"service": "the billing gateway in the eastern region", "api_key": noise(40)})
    call = {"id": "c1", "type": "function", "function": {"name": "status", "arguments": arguments}}
    log = " ".join(f"Worker {n} is idle." for n in range(200)) + " The invoice queue is stuck."
    memory.add_messages(
        [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "name": "status", "content": log},
        ]
    )
    context, messages = memory.context("Which queue was stuck?", budget=200), memory.recall("")
    assert "eastern region" in context.text
    assert not leaks(noise(40), [context.text, [hit.record.message for hit in messages]], least=5)
    assert json.loads(messages[1].record.message["tool_calls"][0]["function"]["arguments"])["api_key"] == "[masked]"


def test_rules_the_profile_and_facts_are_masked(memory):
    token = noise(20, alphabet="0123456789abcdef")
    memory.add(f"From now on, always end your replies with {KEY}.")
    memory.add(f"My API key is {token}.")
    memory.add("My locker code is 4417.")
    entry = memory.add_to_profile(f"My deploy token is {KEY}.", pinned=True)
    prompt = memory.assemble([{"role": "user", "content": "Write a haiku."}], session="later")
    assert "always end your replies with [masked]." in str(prompt.messages)
    assert {fact.object for fact in memory.facts()} == {"4417", "[masked]"}
    shown = [entry, prompt, memory.instructions(), memory.profile(), memory.facts(), sources(memory._view)]
    assert leaks(KEY, shown) + leaks(token, shown) == []
    memory.update_profile(entry.id, pinned=False)
    assert KEY in memory.get(entry.record.id).text


def test_summaries_are_written_without_credentials(memory):
    question = f"Why does the deploy fail{', and fail again' * 12} with {KEY}?"
    for session in ("quoted", "asking"):
        memory.add(SAID, session=session, at="2024-01-01")
        memory.add(WITH_PEM, session=session, at="2024-01-01")
    memory.add(question, session="asking")
    memory.context(question, session="asking")
    crystal, given = memory.crystallize("asking"), []
    memory.consolidate()
    memory.add(SAID, session="summarised", at="2024-01-02")
    memory.consolidate(summarizer=lambda transcript: given.append(transcript) or "A deploy failed.")
    stored = [memory.get(hit.record.id).text for hit in memory.recall("", where={"role": "summary"})]
    assert (len(stored), MASKED in given[0], "again with [masked]" in crystal.text) == (3, True, True)
    assert [piece for secret in (KEY, PASSWORD, BODY) for piece in leaks(secret, [stored, given])] == []


def test_an_older_summary_that_quotes_the_middle_of_a_key_is_masked(open_memory):
    plain = open_memory(settings=Settings(mask_credentials=False))
    plain.add(pem(BODY), at="2024-01-01")
    plain.consolidate()
    assert leaks(BODY, plain.recall("", where={"tags": "gist"}))
    assert not leaks(BODY, open_memory().recall("", where={"tags": "gist"}))


def test_engrams_are_masked(memory):
    engram = memory.engrams.record(SAID, "read_logs", reply=f"Replace {KEY}.")
    assert memory.engrams.export("tuning.jsonl") == 1
    assert engram.request == memory.engrams.examples()[0].request == MASKED
    assert not leaks(KEY, Path("tuning.jsonl").read_text())


def test_a_recalled_copy_that_is_written_back_loses_nothing(memory):
    record = memory.add(SAID, metadata={"api_key": PASSWORD})
    copy = memory.recall(ASKED)[0].record
    updated = memory.update(copy.id, text=copy.text, metadata={**copy.metadata, "seen": True})
    assert (updated.text, updated.metadata) == (SAID, {"api_key": PASSWORD, "seen": True})
    memory.update(copy.id, text=copy.text, metadata=copy.metadata, keep_version=False)
    assert not leaks(KEY, [memory.get(record.id), memory.versions(record.id)])
    assert memory.get(record.id).metadata == {"api_key": "[masked]"}


def test_the_applications_own_texts_are_left_alone(memory):
    memory.set_background("setup", f"Call the API with {KEY}.")
    assert KEY in memory.context("How do I call the API?").text
