"""A LangChain agent that remembers, in another thread and after a restart.

python examples/langchain_agent.py                     # a scripted model, which needs no key
python examples/langchain_agent.py openai:gpt-4o-mini  # needs langchain-openai and OPENAI_API_KEY
"""

import re
import sys
import tempfile
from typing import Any, Self

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, ParrotFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from biomem import Memory
from biomem.adapters.langchain import BiomemMiddleware


def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"It is raining in {city}."


class Scripted(ParrotFakeChatModel):
    """Stands in for a model. It knows only what is in its prompt."""

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        newest = messages[-1]
        if newest.type == "tool":
            reply = AIMessage(newest.text)
        elif not newest.text.endswith("?"):
            reply = AIMessage("Good to know.")
        elif home := re.search(r"I live in (\w+)", newest.text):
            reply = AIMessage("", tool_calls=[{"id": "1", "name": "weather", "args": {"city": home[1]}}])
        else:
            reply = AIMessage("Where do you live?")
        return super()._generate([reply])


def main(folder: str, model: BaseChatModel) -> None:
    for thread, text in (("monday", "I live in Bergen."), ("friday", "What is the weather like where I live?")):
        with Memory(folder) as memory:  # Opened anew each time, as after a restart.
            middleware = BiomemMiddleware(memory=memory, user="alice", budget=4000)
            agent = create_agent(model, [weather], middleware=[middleware], checkpointer=InMemorySaver())
            state = agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": thread}})
            print(f"[{thread}] alice: {text}\n[{thread}] agent: {state['messages'][-1].text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary, init_chat_model(sys.argv[1]) if len(sys.argv) > 1 else Scripted())
