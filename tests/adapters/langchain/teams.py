"""Each way in which a supervisor gives a task to a worker. Every builder returns the compiled graph."""

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send

from biomem.adapters.langchain import BiomemChat, BiomemMiddleware, BiomemPrompt
from tests.adapters.langchain.support import Scripted, calls, graph_of, says


class Team:
    """The supervisor's model delegates `task` once in each turn. `model` is the worker's."""

    def __init__(self, kind, memory, task, **options):
        self.task, self.model, self.options = task, Scripted(), {"memory": memory, **options}
        self.graph = getattr(self, kind)()

    def agent(self, model, *tools, **more):
        return create_agent(model, tools, middleware=[BiomemMiddleware(**self.options)], **more)

    def boss(self, name="delegate", **arguments):
        def reply(prompt):
            task = {"description": self.task} if arguments else {}
            return (
                "Done." if prompt[-1].type == "tool" else calls(name, f"call_{len(model.prompts)}", **arguments, **task)
            )

        model = Scripted(replies=[reply] * 20)
        return model

    def tool(self):
        worker = self.agent(self.model)

        @tool
        def delegate() -> str:
            """Ask the worker."""
            return worker.invoke(says(self.task))["messages"][-1].text

        return self.agent(self.boss(), delegate, checkpointer=InMemorySaver())

    def plan(self, state):
        return {"messages": [HumanMessage(self.task, name="planner")]}

    def agent_node(self):
        return graph_of(plan=self.plan, work=self.agent(self.model))

    def chat_node(self):
        chat = BiomemChat(self.model, **self.options)
        return graph_of(plan=self.plan, work=lambda state: {"messages": [chat.invoke(state["messages"])]})

    def prompt_node(self):
        chain = BiomemPrompt(**self.options) | self.model
        return graph_of(plan=self.plan, work=lambda state: {"messages": [chain.invoke(state["messages"])]})

    def private_node(self):
        """The worker reports as a user, after the run's last model call."""
        worker = self.agent(self.model)

        def work(state):
            worker.invoke(says(self.task))
            return {"messages": [("user", f"Finished this: {self.task}")]}

        return graph_of(front=self.agent(Scripted()), work=work)

    def _handing_off(self, command):
        @tool
        def delegate(runtime: ToolRuntime) -> Command:
            """Hand over to the worker."""
            return command([*runtime.state["messages"], ToolMessage("Over.", tool_call_id=runtime.tool_call_id)])

        builder = StateGraph(MessagesState).add_edge(START, "boss")
        builder.add_node("boss", self.agent(self.boss(), delegate)).add_node("work", self.agent(self.model))
        return builder.compile(checkpointer=InMemorySaver())

    def handoff(self):
        return self._handing_off(
            lambda said: Command(goto="work", graph=Command.PARENT, update={"messages": [*said, ("user", self.task)]})
        )

    def send(self):
        return self._handing_off(lambda _: Command(goto=[Send("work", says(self.task))], graph=Command.PARENT))

    def new_role(self):
        """One agent, whose tool gives it the task."""

        @tool
        def delegate(runtime: ToolRuntime) -> Command:
            """Become the worker."""
            over = ToolMessage("Over.", tool_call_id=runtime.tool_call_id)
            return Command(update={"messages": [over, HumanMessage(self.task)]})

        self.model.replies = [reply for n in range(9) for reply in (calls("delegate", f"call_{n}"), "Noted.")]
        return self.agent(self.model, delegate, checkpointer=InMemorySaver())

    def _deep(self, name="cook", **spec):
        return create_deep_agent(
            self.boss("task", subagent_type=name),
            middleware=[BiomemMiddleware(**self.options)],
            subagents=[{"name": name, "description": "Plans meals.", **spec}],
            checkpointer=InMemorySaver(),
        )

    def deep(self):
        return self._deep("general-purpose", model=self.model, middleware=[BiomemMiddleware(**self.options)])

    def deep_fork(self):
        return self._deep(model=self.model, mode="fork")

    def deep_compiled(self):
        return self._deep(runnable=self.agent(self.model))


KINDS = ["tool", "agent_node", "chat_node", "prompt_node", "private_node", "handoff", "send", "new_role"]
KINDS += ["deep", "deep_fork", "deep_compiled"]
