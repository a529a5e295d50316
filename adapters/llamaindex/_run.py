"""The agent run from which a memory is being called.

An agent adds its system prompt, its tools and the run's tool rounds after it has asked its memory. To hold the budget
all the same, the memory looks them up here, and takes over each finished round as the agent would at the run's end.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from llama_index.core.agent.react.types import ObservationReasoningStep
from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent, CodeActAgent, ReActAgent
from llama_index.core.agent.workflow.prompts import DEFAULT_EARLY_STOPPING_PROMPT
from llama_index.core.agent.workflow.workflow_events import AgentOutput, AgentWorkflowStartEvent
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.workflow import Context
from pydantic_core import to_jsonable_python
from workflows.errors import WorkflowRuntimeError

from biomem._errors import SettingsError
from biomem.adapters.llamaindex import _rounds
from biomem.adapters.shared._provenance import without_recalled
from biomem.adapters.shared._users import Reach
from biomem.prompt._messages import Message

_KEY = "biomem"
_STEP_STATE = "workflows.runtime.types.results"


@dataclass(frozen=True, kw_only=True)
class Additions:
    """What a framework will send beside the memory's messages."""

    system: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    tokens: int = 0
    model: str = ""


def step_context() -> Context[Any] | None:
    """The context of the workflow step that is running, if one is."""
    try:
        return Context.get_step_context()
    except WorkflowRuntimeError:
        return None


@dataclass(frozen=True, kw_only=True)
class Notes:
    """What biomem keeps in a `Context`: whose it is, and the reach and the records of the turn under way."""

    user: str | None = None
    session: str | None = None
    turn: tuple[str, ...] = ()
    reach: Reach | None = None

    @classmethod
    async def of(cls, context: Context[Any]) -> Notes:
        saved = await context.store.get(_KEY, default=None) or {}
        reach = Reach(*saved["reach"]) if saved.get("reach") else None
        return cls(user=saved.get("user"), session=saved.get("session"), turn=tuple(saved.get("turn", ())), reach=reach)

    async def save(self, context: Context[Any]) -> None:
        await context.store.set(_KEY, to_jsonable_python(self))


@dataclass(frozen=True)
class Run:
    """One step of an agent, or of a workflow of agents."""

    context: Context[Any]
    workflow: Any
    agent: Any
    event: Any

    @classmethod
    async def current(cls) -> Run | None:
        """None outside an agent's step."""
        if (context := step_context()) is None:
            return None
        if (workflow := getattr(getattr(context, "_face", None), "_workflow", None)) is None:
            raise _moved("the running workflow")
        if not isinstance(workflow, AgentWorkflow | BaseWorkflowAgent) or (event := _step_event()) is None:
            return None
        agent: Any = workflow
        if isinstance(workflow, AgentWorkflow):
            agent = workflow.agents[await context.store.get("current_agent_name", default=workflow.root_agent)]
        return cls(context, workflow, agent, event)

    @property
    def is_starting(self) -> bool:
        return isinstance(self.event, AgentWorkflowStartEvent)

    async def _get(self, key: str) -> Any:
        return await self.context.store.get(key, default=None)

    async def _reached_limit(self) -> int:
        most: int = await self._get("max_iterations") or 0
        return most if await self._get("num_iterations") >= most else 0

    async def is_over(self) -> bool:
        """An agent reads its memory once more after its answer, and calls the model with that only for `output_cls`."""
        answered = isinstance(self.event, AgentOutput) and not (self.event.tool_calls or self.event.retry_messages)
        return answered and not (self.workflow.output_cls or self.agent.output_cls or await self._reached_limit())

    async def additions(self) -> Additions:
        agent, request = self.agent, await self._get("user_msg_str") or ""
        named = (agent.name,) if agent is not self.workflow else ()
        tools = await self.workflow.get_tools(*named, request)
        system, schemas, texts = agent.system_prompt or "", [], []
        if isinstance(agent, ReActAgent):
            system = max(system, agent.formatter.format(tools, chat_history=[])[0].content or "", key=len)
        elif isinstance(agent, CodeActAgent):
            system = agent.code_act_system_prompt.format(tool_descriptions=agent._get_tool_descriptions(tools))
            tools = [tool for tool in tools if tool.metadata.name == "handoff"]
        if not isinstance(agent, ReActAgent):
            schemas = [tool.metadata.to_openai_tool(skip_length_check=True) for tool in tools]
        if (state := await self._get("state")) and not await self._get("formatted_input_with_state"):
            texts.append(self.workflow.state_prompt.format(state=state, msg=""))
        if isinstance(self.event, AgentOutput):
            if most := await self._reached_limit():
                texts.append(DEFAULT_EARLY_STOPPING_PROMPT.format(max_iterations=most))
            elif self.event.retry_messages:
                texts += [request, *(message.content or "" for message in self.event.retry_messages)]
        return Additions(system=system, tools=schemas, texts=texts, model=agent.llm.metadata.model_name)

    def _keys(self) -> dict[str, Any]:
        """Where each agent keeps its rounds. After a handoff they are those of an agent that is no longer current."""
        agents = self.workflow.agents.values() if self.agent is not self.workflow else ()
        pairs = ((getattr(a, "scratchpad_key", None) or getattr(a, "reasoning_key", None), a) for a in agents)
        own = getattr(self.agent, "scratchpad_key", None) or getattr(self.agent, "reasoning_key", None)
        return {key: agent for key, agent in (*pairs, (own, self.agent)) if key}

    async def finished_rounds(self) -> list[ChatMessage]:
        """The rounds that the agent holds, unless the last still waits for its results."""
        found: list[ChatMessage] = []
        for key, agent in self._keys().items():
            steps = await self._get(key) or []
            found += _from_reasoning(agent, steps) if isinstance(agent, ReActAgent) else steps
        return found if found and found[-1].role != "assistant" else []

    async def forget_rounds(self) -> None:
        for key in self._keys():
            await self.context.store.set(key, [])

    async def parted(self, message: ChatMessage) -> list[ChatMessage]:
        """ReAct ends a run with all its steps in one message. These are the steps, or else that message."""
        for key, agent in self._keys().items():
            steps = (await self._get(key) or []) if isinstance(agent, ReActAgent) else []
            if len(steps) > 1 and message.content == "\n".join(step.get_content() for step in steps):
                return _from_reasoning(agent, steps)
        return [message]

    async def read(self, messages: list[ChatMessage]) -> list[Message]:
        """The messages as dicts, with failed calls and recalled results marked. Only the run knows which those are."""
        converted, outcomes = _rounds.read(messages), list(await self._get("current_tool_calls") or ())
        for i, message in reversed(list(enumerate(converted))):
            if message["role"] != "tool":
                continue
            field, wanted = ("tool_name", "name") if "style" in message else ("tool_id", "tool_call_id")
            places = (i for i in reversed(range(len(outcomes))) if getattr(outcomes[i], field) == message.get(wanted))
            if (place := next(places, None)) is not None:
                outcome = outcomes.pop(place)
                message |= {"metadata": {"status": "error"}} if outcome.tool_output.is_error else {}
                converted[i] = without_recalled(message, outcome.tool_id)
        return converted


def _from_reasoning(agent: ReActAgent, steps: list[Any]) -> list[ChatMessage]:
    observer = getattr(agent.formatter, "observation_role", "user")
    roles = [observer if isinstance(step, ObservationReasoningStep) else "assistant" for step in steps]
    return [ChatMessage(role=role, content=step.get_content()) for role, step in zip(roles, steps, strict=True)]


def running_call() -> str | None:
    """The id of the tool call that this step is carrying out, if it is."""
    return getattr(_step_event(), "tool_id", None)


def _step_event() -> Any:
    """None outside a step."""
    try:
        state = importlib.import_module(_STEP_STATE).StepWorkerStateContextVar.get(None)
        return state and state.event
    except (ImportError, AttributeError) as error:
        raise _moved("the running step") from error


def _moved(what: str) -> SettingsError:
    return SettingsError(
        f"biomem can't find {what} in llama-index-workflows {version('llama-index-workflows')}, so it can't count the "
        "agent's tools and system prompt toward the budget. Upgrade biomem, or install the version that it requires."
    )
