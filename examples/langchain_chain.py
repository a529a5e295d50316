"""A LangChain chain with memory, in place of `RunnableWithMessageHistory`.

python examples/langchain_chain.py                     # a scripted model, which needs no key
python examples/langchain_chain.py openai:gpt-4o-mini  # needs langchain-openai and OPENAI_API_KEY
"""

import re
import sys
import tempfile
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda

from biomem import Memory
from biomem.adapters.langchain import BiomemChat

TURNS = [
    ("alice", "monday", "My bicycle lock's code is 4417."),
    ("alice", "friday", "What is the code of my bicycle lock?"),
    ("bob", "friday", "What is the code of my bicycle lock?"),
]


def scripted(messages: list[BaseMessage]) -> AIMessage:
    """Stands in for a model. It knows only what is in its prompt."""
    if not messages[-1].text.endswith("?"):
        return AIMessage("Good to know.")
    code = re.search(r"code is (\d+)", "\n".join(message.text for message in messages))
    return AIMessage(f"It is {code[1]}." if code else "You haven't told me.")


def main(memory: Memory, model: Runnable[Any, Any]) -> None:
    template = ChatPromptTemplate([("system", "You are a brief assistant."), ("user", "{text}")])
    chain = template | BiomemChat(model, memory=memory, budget=2000) | StrOutputParser()
    for user, thread, text in TURNS:
        reply = chain.invoke({"text": text}, {"configurable": {"user_id": user, "thread_id": thread}})
        print(f"[{thread}] {user}: {text}\n[{thread}] to {user}: {reply}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Memory(folder) as store:
        main(store, init_chat_model(sys.argv[1]) if len(sys.argv) > 1 else RunnableLambda(scripted))
