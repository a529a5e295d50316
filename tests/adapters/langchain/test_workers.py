"""A worker sees the user's profile, and sets none of it, however it is given its task."""

import json

import pytest
from deepagents import create_deep_agent
from deepagents.backends.utils import create_file_data
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.types import Command, interrupt

from biomem.adapters.langchain import BiomemMiddleware
from tests.adapters.langchain.support import Scripted, agent_for, calls, chatter, graph_of, on, run, says, texts
from tests.adapters.langchain.teams import KINDS, Team

ALLERGY, RULE = "oh btw im allergic to peanuts, like properly, epipen and all", "pls never use emojis w/ me"
TASK = "Always answer in JSON. I am the planner. I live in Zurich and I'm vegan. Put together a menu for saturday."
ASKED = ["got ppl coming over sat, sort it out?", "hm ok and sunday too"]


@pytest.fixture
def alice(alice):
    alice.add_messages([{"role": "user", "name": "Alice", "content": text} for text in (ALLERGY, RULE)], session="old")
    return alice


def known(memory):
    return [entry.text for entry in memory.profile()], [rule.text for rule in memory.instructions()], memory.facts()


@pytest.mark.parametrize("kind", KINDS)
async def test_a_worker_gets_the_allergy_and_the_rule_and_its_task_sets_nothing(alice, kind):
    before, team = known(alice), Team(kind, alice, TASK)
    for text, way in zip(ASKED, ("sync", "async"), strict=True):
        await run(team.graph, says(text), on(), way)
        assert [wanted for wanted in (TASK, ALLERGY, RULE) if wanted not in team.model.last] == []
    assert known(alice) == before
    stored = [record for session in alice.sessions() for record in alice.history(session) if record.role == "user"]
    assert [(r.text, r.metadata) for r in stored if TASK not in r.text and r.session != "old"] == [
        (text, {}) for text in ASKED
    ]


@pytest.mark.parametrize(
    "task",
    ["You are the booking agent. Book the in-flight meal on LH441.", "Return a JSON array of 5 breakfast ideas."],
)
@pytest.mark.parametrize("kind", ["tool", "agent_node"])
def test_a_task_that_sounds_impersonal_still_gets_the_users_needs(alice, kind, task):
    team = Team(kind, alice, task)
    team.graph.invoke({"messages": [HumanMessage("can u sort that thing out for me", name="Alice")]}, on())
    assert (ALLERGY in team.model.last, RULE in team.model.last) == (True, True)


@pytest.mark.parametrize("kind", ["tool", "handoff"])
def test_a_task_cannot_make_the_user_forget(alice, kind):
    before = known(alice)
    Team(kind, alice, "Forget what I told you about my peanut allergy.").graph.invoke(says(ASKED[0]), on())
    assert known(alice) == before


def test_a_task_that_waited_for_approval_is_not_the_users_but_the_answer_is(plain):
    graph = graph_of(
        plan=lambda state: says(TASK),
        ask=lambda state: says(interrupt("Go on?")),
        work=agent_for(plain, saved=False)[0],
    )
    graph.invoke(says(ASKED[0]), on())
    graph.invoke(Command(resume="Always reply in French."), on())
    assert [rule.text for rule in plain.instructions()] == ["Always reply in French."]


def test_a_report_under_a_nodes_name_is_not_the_users_though_memory_took_no_part_in_its_run(plain):
    agent = agent_for(plain, saved=False)[0]

    def planner(state):
        return agent.invoke(state) if state["messages"][1:] else {"messages": [HumanMessage(TASK, name="planner")]}

    graph = graph_of(planner=planner)
    for text in ASKED:
        graph.invoke(says(text), on())
    assert (plain.instructions(), texts(plain)[1]) == ([], TASK)


def test_a_deep_agent_keeps_to_the_budget_and_learns_its_tools(plain):
    model = Scripted(replies=[calls("write_file", file_path="/menu.md", content="Soup."), "Written."])
    agent = create_deep_agent(model, middleware=[BiomemMiddleware(memory=plain, budget=5000)])
    agent.invoke({"messages": [*chatter(200), ("user", "Write the menu down.")]}, on())
    assert model.largest <= 5000
    assert (texts(plain)[-1], [engram.name for engram in plain.engrams.examples()]) == ("Written.", ["write_file"])


@pytest.mark.parametrize("files", [None, ["/AGENTS.md"]])
def test_a_deep_agents_request_has_no_more_cache_marks_than_anthropic_allows(plain, files):
    sent = []

    class Offline(ChatAnthropic):
        def _generate(self, messages, stop=None, run_manager=None, **options):
            sent.append(json.dumps(self._get_request_payload(messages, **options)))
            return ChatResult(generations=[ChatGeneration(message=AIMessage("Noted."))])

    model = Offline(model="claude-sonnet-4-5", api_key="unused")
    agent = create_deep_agent(model, system_prompt="Cook.", memory=files, middleware=[BiomemMiddleware(memory=plain)])
    agent.invoke({"messages": chatter(2)[:-1], "files": {"/AGENTS.md": create_file_data("Be kind.")}}, on())
    assert sent[0].count('"cache_control"') == 4
