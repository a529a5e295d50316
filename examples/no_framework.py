"""biomem with any client that takes OpenAI-style messages.

python examples/no_framework.py              # a scripted model, which needs no key
python examples/no_framework.py gpt-4o-mini  # needs openai and OPENAI_API_KEY
"""

import re
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from biomem import Memory

Model = Callable[[list[Any]], str]

SESSIONS = {
    "monday": ["My bicycle lock's code is 4417.", "I am making lentil soup tonight."],
    "friday": ["What is the code of my bicycle lock?"],
}


def scripted(messages: list[Any]) -> str:
    """Stands in for a model. It knows only what is in its prompt."""
    newest = messages[-1]["content"]
    if not newest.endswith("?"):
        return "Good to know."
    code = re.search(r"code is (\d+)", newest)
    return f"It is {code[1]}." if code else "You haven't told me."


def load_model(name: str | None) -> Model:
    if name is None:
        return scripted
    try:
        from openai import OpenAI
    except ImportError:
        sys.exit("A real model needs its client: pip install openai")
    client = OpenAI()
    return lambda messages: client.chat.completions.create(model=name, messages=messages).choices[0].message.content


def main(memory: Memory, model: Model) -> None:
    for session, texts in SESSIONS.items():
        messages = [{"role": "system", "content": "You are a brief assistant."}]
        for text in texts:
            messages.append({"role": "user", "content": text})
            prompt = memory.assemble(messages, session=session, budget=1000)  # Stores what is new, and recalls.
            reply = model(prompt.messages)
            memory.add(reply, role="assistant", session=session)
            messages.append({"role": "assistant", "content": reply})
            print(f"[{session}] alice: {text}\n[{session}] model: {reply} ({prompt.tokens} tokens sent)")
    print(f"\nWhy the last prompt recalled what it did:\n{prompt.context.explain()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Memory(folder, user="alice") as alice:
        main(alice, load_model(sys.argv[1] if len(sys.argv) > 1 else None))
