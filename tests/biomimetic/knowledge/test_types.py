"""The type that a record gets when it is written."""

import pytest

from biomem.reading._kinds import TIERS

EXAMPLES = """
    fact | Our office is on the third floor of the Harbour building.
    fact | The API allows 600 requests per minute.
    fact | I'm a dental hygienist in Tucson.
    fact | My passport number ends in 4471.
    fact | Python dictionaries keep insertion order.
    preference | Window seats all the way for me.
    preference | I'd take mountains over beaches.
    preference | Dark mode is so much easier on my eyes.
    preference | Cilantro ruins any dish for me.
    preference | I'm not a big fan of open-plan offices.
    decision | We're going with Postgres for the new service.
    decision | OK, the blue one it is.
    decision | I've made my mind up: I'm taking the job.
    decision | The team agreed to drop support for IE11.
    decision | We ended up picking the cheaper contractor.
    commitment | I'll send you the slides by Friday.
    commitment | I told Maria I'd review her thesis this weekend.
    commitment | You'll have the numbers before noon.
    commitment | We owe the client a revised quote on Monday.
    commitment | I said yes to speaking at the meetup in May.
    goal | I want to run a marathon before I turn forty.
    goal | We're aiming for 10,000 users by December.
    goal | I'm trying to read thirty books this year.
    goal | Getting conversational in Japanese is what I'm working on.
    goal | Ultimately I'd like to open a bakery.
    event | We had our first ultrasound on Tuesday.
    event | The power went out during the keynote.
    event | The conference is on 12 March in Lyon.
    event | I ran into an old teacher at the market.
    instruction | Always cite your sources.
    instruction | To reset the router, hold the button for ten seconds.
    instruction | Don't merge without a review.
    instruction | Run the migrations before starting the server.
    instruction | Rinse the rice, then simmer it for twelve minutes.
    relationship | Nadia is my sister's business partner.
    relationship | Priya leads the team that I'm on.
    relationship | My neighbour Gus looks after our cat.
    relationship | Ed is the father of my two boys.
    context | I'm on a train with patchy wifi.
    context | We're halfway through the migration.
    context | This is for a school project.
    context | I've only got ten minutes before my next call.
    context | The kids are home sick so I'm a bit distracted.
    learning | Turns out the cache was never being invalidated.
    learning | I learned that dough needs a longer rest in winter.
    learning | Now I get why people use virtual environments.
    learning | That project taught me to write things down.
    learning | What I took from the course is that small steps win.
    observation | Traffic seems lighter on Fridays.
    observation | The dog gets restless before storms.
    observation | Users drop off at the second step.
    observation | She's been quieter than usual lately.
    observation | The leaves on the fern are turning yellow.
    error | The build failed with a missing module.
    error | I sent the invoice to the wrong client.
    error | The app shows a blank screen after login.
    error | Checkout is charging people twice.
    error | The printer keeps jamming.
    artifact | The budget spreadsheet is in the shared drive.
    artifact | I've attached the signed contract.
    artifact | See docs/setup.md for the details.
    artifact | Here's the first draft of the cover letter.
    artifact | The final logo is logo_v3.svg.
"""
CASES = [line.strip().split(" | ") for line in EXAMPLES.strip().splitlines()]


def test_most_sentences_get_their_type(memory):
    records = memory.add_messages([{"role": "user", "content": text} for _, text in CASES])
    right = [label for (label, _), record in zip(CASES, records, strict=True) if record.type == label]
    assert len(right) >= 0.75 * len(CASES)
    assert set(right) == set(TIERS)
    assert len(TIERS) == 13


def test_code_is_an_artifact_and_a_traceback_an_error(memory):
    assert memory.add("```python\ndef f():\n    return 1\n```", role="assistant").type == "artifact"
    assert memory.add("Traceback (most recent call last):\nKeyError: 'id'", role="tool").type == "error"


@pytest.mark.parametrize("text", ["我决定搬到上海。", "Hemos decidido que la reunión es el lunes."])
def test_other_languages_get_the_default_decay(memory, text):
    assert TIERS[memory.add(text).type] is None


def test_recall_filters_by_type(open_memory):
    memory = open_memory(embedder="none")
    decision = memory.add("We decided to go with Postgres.")
    memory.add("Postgres crashed with an error.")
    assert [hit.record.id for hit in memory.recall("Postgres", where={"type": "decision"})] == [decision.id]
