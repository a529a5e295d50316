"""A LlamaIndex agent that remembers, in another session and after a restart.

python examples/llamaindex_agent.py              # a scripted model, which needs no key
python examples/llamaindex_agent.py gpt-4o-mini  # needs llama-index-llms-openai and OPENAI_API_KEY
"""

import asyncio
import re
import sys
import tempfile
from collections.abc import Sequence

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms import LLM
from llama_index.core.llms.mock import MockFunctionCallingLLM

from biomem import Memory
from biomem.adapters.llamaindex import BiomemMemory


def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"It is raining in {city}."


def scripted(messages: Sequence[ChatMessage], **_: object) -> ChatMessage:
    """Stands in for a model. It knows only what is in its prompt."""
    newest = messages[-1].content or ""
    if messages[-1].role == "tool":
        return ChatMessage(role="assistant", content=newest)
    if not newest.endswith("?"):
        return ChatMessage(role="assistant", content="Good to know.")
    if home := re.search(r"I live in (\w+)", newest):
        call = ToolCallBlock(tool_call_id="1", tool_name="weather", tool_kwargs={"city": home[1]})
        return ChatMessage(role="assistant", blocks=[call])
    return ChatMessage(role="assistant", content="Where do you live?")


def load_model(name: str | None) -> LLM:
    if name is None:
        return MockFunctionCallingLLM(response_generator=scripted, is_chat_model=True)
    try:
        from llama_index.llms.openai import OpenAI
    except ImportError:
        sys.exit("A real model needs its client: pip install llama-index-llms-openai")
    return OpenAI(model=name)


async def main(folder: str, llm: LLM) -> None:
    agent = FunctionAgent(llm=llm, tools=[weather], system_prompt="You are a brief assistant.")
    for session, text in (("monday", "I live in Bergen."), ("friday", "What is the weather like where I live?")):
        async with Memory(folder) as store:  # Opened anew each time, as after a restart.
            memory = BiomemMemory(memory=store, user="alice", session=session, budget=4000)
            print(f"[{session}] alice: {text}")
            print(f"[{session}] agent: {await agent.run(text, memory=memory)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(temporary, load_model(sys.argv[1] if len(sys.argv) > 1 else None)))
