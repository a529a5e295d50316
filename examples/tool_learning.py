"""An agent that learns which tool serves which request: recall_memory, a clock, or a read-only command.

python examples/tool_learning.py                     # a scripted model, which needs no key
python examples/tool_learning.py openai:gpt-4o-mini  # needs langchain-openai and OPENAI_API_KEY
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, ParrotFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.tools import BaseTool, StructuredTool, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from biomem import Memory
from biomem.adapters.langchain import BiomemMiddleware, memory_tools

# Options are listed too: a harmless program often has one that writes, follows links or reads a list of other files.
ALLOWED = {"ls": "-[1al]+", "cat": "-n", "head": r"-n\d+", "wc": "-[clw]+"}
MOST_CHARACTERS = 4000


def command_tool(folder: Path, seconds: float = 5) -> BaseTool:
    """It trusts that nothing else changes the folder's links while a command runs."""
    folder = folder.resolve()

    def checked(program: str, word: str) -> str:
        if word.startswith("-"):
            if not re.fullmatch(ALLOWED[program], word):
                raise ToolException(f"The option {word} is not allowed. {program} takes only {ALLOWED[program]}.")
            return word
        if not (path := (folder / word).resolve(strict=True)).is_relative_to(folder):
            raise ToolException(f"{word} is outside the folder.")
        return f"./{path.relative_to(folder)}"  # So that no file's name can pass for an option.

    def run_command(command: str) -> str:
        """Look at the project's files with ls, cat, head or wc: list them, read one, or count its lines."""
        try:
            program, *words = shlex.split(command) or [""]
            if program not in ALLOWED:
                raise ToolException(f"{program!r} is not allowed. Use one of {', '.join(ALLOWED)}.")
            done = subprocess.run(
                [program, *sorted((checked(program, word) for word in words), key=lambda word: word[0] != "-")],
                cwd=folder,
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
            )
        except (OSError, RuntimeError, ValueError, subprocess.TimeoutExpired) as error:
            raise ToolException(f"The command failed: {error}") from error
        if done.returncode:
            raise ToolException(done.stderr[:MOST_CHARACTERS])
        return done.stdout[:MOST_CHARACTERS]

    # A refusal goes back to the model as a failed call, and is learned as one.
    return StructuredTool.from_function(run_command, handle_tool_error=True)


@tool
def clock() -> str:
    """The date and the time now."""
    return f"{datetime.now().astimezone():%A %d %B %Y, %H:%M}"


# Each request, with the call that the scripted model makes for it.
SCRIPT: dict[str, tuple[str, dict[str, str]]] = {
    "What time is it?": ("clock", {}),
    "Which files are in the project?": ("run_command", {"command": "ls"}),
    "Remind me where I parked.": ("recall_memory", {"query": "parked"}),
    "Delete todo.txt.": ("run_command", {"command": "rm todo.txt"}),
    "Am I late for lunch?": ("clock", {}),
    "How many lines has todo.txt?": ("run_command", {"command": "wc -l todo.txt"}),
    "Am I late for the train?": ("clock", {}),
    "Is it the weekend yet?": ("clock", {}),
    "Are the shops still open?": ("clock", {}),
    "Am I late for the dentist?": ("clock", {}),
}


class Scripted(ParrotFakeChatModel):
    """Stands in for a model. It makes the call that the script gives."""

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        if (newest := messages[-1]).type == "tool":
            return super()._generate([AIMessage("That failed." if newest.status == "error" else "Here you are.")])
        name, arguments = SCRIPT[newest.text.splitlines()[-1]]
        return super()._generate([AIMessage("", tool_calls=[{"id": "1", "name": name, "args": arguments}])])


def main(folder: Path, model: BaseChatModel) -> None:
    (project := folder / "project").mkdir()
    (project / "todo.txt").write_text("Water the plants.\nBook the dentist.\n")
    with Memory(folder / "memory", user="alice") as memory:
        memory.add("I parked on level 3.")
        tools = [memory_tools(memory=memory)[0], clock, command_tool(project)]
        schemas = [convert_to_openai_tool(each) for each in tools]
        agent = create_agent(model, tools, middleware=[BiomemMiddleware(memory=memory)])
        for number, request in enumerate(SCRIPT):
            thread = f"turn-{number}"
            best = memory.suggest_tools(request, tools=schemas, limit=1)
            state = agent.invoke({"messages": [("user", request)]}, {"configurable": {"thread_id": thread}})
            engrams = memory.engrams.examples(kind="tool", session=thread)
            parts = {
                "suggested": [f"{each.name} ({each.score:.2f}, {each.uses} uses)" for each in best],
                "called": [message.name for message in state["messages"] if message.type == "tool"],
                "learned": [f"{each.name} {'worked' if each.success else 'failed'}" for each in engrams],
            }
            print(request, *(f"{name}: {', '.join(found) or 'nothing'}" for name, found in parts.items()), sep=" | ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), init_chat_model(sys.argv[1]) if len(sys.argv) > 1 else Scripted())
