"""Whatever users can depend on is listed in public_surface.txt, so that no change to it goes unseen.

After adding to it, write the list anew with `python -m tests.test_public_surface`.
"""

import asyncio
import dataclasses
import enum
import importlib
import inspect
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import typer
from pydantic import BaseModel

import biomem
from biomem import Memory, Settings
from biomem.adapters import cli, http, langchain, llamaindex
from biomem.adapters.agents import _mcp

PINNED = Path(__file__).with_name("public_surface.txt")
MODULES = (
    "biomem",
    "biomem.admin",
    "biomem.attention",
    "biomem.adapters.http",
    "biomem.adapters.importers",
    "biomem.adapters.langchain",
    "biomem.adapters.llamaindex",
)
MADE_BY_BIOMEM = ("Admin", "BudgetError", "Engrams")
PROTOCOLS = ("__call__", "__contains__", "__enter__", "__aenter__", "__getitem__", "__iter__", "__len__")


def exports():
    modules = map(importlib.import_module, MODULES)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def is_ours(kind):
    return kind.__module__.partition(".")[0] == "biomem"


def members(kind):
    """The methods and properties that biomem gave a class. What it inherits from a framework is the framework's."""
    found = {name: value for base in reversed(kind.__mro__) if is_ours(base) for name, value in vars(base).items()}
    return {
        name: value
        for name, value in sorted(found.items())
        if (not name.startswith("_") or name in PROTOCOLS)
        and name != "model_post_init"
        and (inspect.isfunction(value) or isinstance(value, property | classmethod | staticmethod))
    }


def signature(function):
    """Without annotations, whose spelling may change while every call still works."""
    given = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in given if p.name not in ("self", "cls")]
    shown = [p.replace(default=...) if " at 0x" in repr(p.default) or inspect.isroutine(p.default) else p for p in bare]
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def class_lines(name, kind):
    bases = ", ".join(b.__name__.partition("[")[0] for b in kind.__bases__ if b is not object and b.__name__[0] != "_")
    yield f"class {name}({bases})" if bases else f"class {name}"
    if issubclass(kind, enum.Enum):
        yield from (f"    {member.name} = {member.value!r}" for member in kind)
    elif dataclasses.is_dataclass(kind):
        yield f"    fields: {', '.join(f.name for f in dataclasses.fields(kind) if not f.name.startswith('_'))}"
    elif inspect.isfunction(kind.__init__) and is_ours(kind.__init__) and kind.__name__ not in MADE_BY_BIOMEM:
        yield f"    __init__{signature(kind.__init__)}"
    if issubclass(kind, BaseModel) and kind is not Settings:
        own = {field for base in kind.__mro__ if is_ours(base) for field in inspect.get_annotations(base)}
        for field, info in kind.model_fields.items():
            if field in own:
                yield (
                    f"    {field}" if info.is_required() or info.default_factory else f"    {field} = {info.default!r}"
                )
    for member, value in sorted(members(kind).items(), key=lambda pair: inspect.iscoroutinefunction(pair[1])):
        if isinstance(value, property):
            yield f"    {member}"
        elif kind is not Settings:
            yield f"    {'async ' * inspect.iscoroutinefunction(value)}{member}{signature(getattr(kind, member))}"


def python_lines():
    for name, value in exports().items():
        yield from class_lines(name, value) if inspect.isclass(value) else [f"def {name}{signature(value)}"]


def settings_lines():
    for name, field in sorted(Settings.model_fields.items()):
        yield f"BIOMEM_{name.upper()}={'' if field.default is None else field.default}"


def command_lines():
    for name, command in sorted(typer.main.get_command(cli._app([])).commands.items()):
        words = [
            "/".join([*p.opts, *p.secondary_opts])
            if p.param_type_name == "option"
            else (p.name.upper() if p.required else f"[{p.name.upper()}]") + "..." * (p.nargs == -1)
            for p in command.params
        ]
        yield " ".join(["biomem", name, *words])


def fields(schema):
    """A JSON schema's properties, with a * on each that is required."""
    required = schema.get("required", ())
    return ", ".join(
        name + "*" * (name in required) + (f"={about['default']!r}" if about.get("default") is not None else "")
        for name, about in schema.get("properties", {}).items()
    )


def tool_lines(memory):
    for tool in asyncio.run(_mcp.create_server(memory, allow_forget=True).list_tools()):
        yield f"MCP {tool.name}({fields(tool.input_schema)})"
    for tool in langchain.memory_tools(memory=memory):
        yield f"LangChain {tool.name}({fields(tool.args_schema.model_json_schema())})"
    for tool in llamaindex.memory_tools(memory=memory):
        yield f"LlamaIndex {tool.metadata.name}({fields(tool.metadata.get_parameters_dict())})"


def route_lines(memory):
    described = http.create_app(memory, api_key="unused").openapi()
    schemas, replies = described["components"]["schemas"], set()

    def named(part):
        return part["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]

    def reach(node):
        if isinstance(node, dict) and (name := node.get("$ref", "").rpartition("/")[2]) and name not in replies:
            replies.add(name)
            reach(schemas[name])
        for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            reach(inner)

    for path, methods in sorted(described["paths"].items()):
        for method, route in methods.items() if path.startswith("/v1/") else ():
            status, reply = min(route["responses"].items())
            returns = f"{status} {named(reply)}" if "content" in reply else status
            yield f"{method.upper()} {path} ({route['operationId']}) -> {returns}"
            if query := [p["name"] + "*" * p["required"] for p in route.get("parameters", ()) if p["in"] == "query"]:
                yield f"    query: {', '.join(query)}"
            if "requestBody" in route:
                yield f"    body: {fields(schemas[named(route['requestBody'])])}"
            reach(route["responses"])
    for name in sorted(replies):
        yield f"{name}: {', '.join(schemas[name].get('properties') or schemas[name]['enum'])}"


def surface():
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(database_url=None, chroma_url=None, embedder="none")
        with Memory(folder, user="anyone", settings=settings) as memory:
            sections = {
                "Python": python_lines(),
                "Settings": settings_lines(),
                "Command line": command_lines(),
                "Tools for models (* is required)": tool_lines(memory),
                "HTTP (* is required)": route_lines(memory),
            }
            return "\n".join("\n".join([f"# {title}", "", *lines, ""]) for title, lines in sections.items())


def test_the_public_surface_is_the_pinned_one():
    advice = "A line may be added to, never taken from. If you only added, run: python -m tests.test_public_surface"
    assert surface().splitlines() == PINNED.read_text(encoding="utf-8").splitlines(), advice


def classes_in(annotation):
    if inspect.isclass(kind := typing.get_origin(annotation) or annotation):
        yield kind
    for argument in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from classes_in(argument)


def test_every_type_that_a_user_is_handed_has_a_public_name():
    public = exports().values()
    # Some are imported for type checkers alone. One that isn't public is then a NameError.
    names = {value.__name__: value for value in public}
    handed = {}
    for name, value in exports().items():
        if dataclasses.is_dataclass(value):
            hints = typing.get_type_hints(value, localns=names)
            handed |= {f"{name}.{field}": hint for field, hint in hints.items() if not field.startswith("_")}
        for member, method in members(value).items() if inspect.isclass(value) else [("", value)]:
            function = inspect.unwrap(getattr(method, "fget", None) or method)
            returned = function.__annotations__.get("return")
            is_text = isinstance(returned, str)
            handed[f"{name}.{member}"] = eval(returned, names | function.__globals__) if is_text else returned
    ours = {(where, kind) for where, hint in handed.items() for kind in classes_in(hint) if is_ours(kind)}
    assert ("biomem.Memory.suggest_tools", biomem.Suggestion) in ours
    assert sorted((where, kind.__name__) for where, kind in ours if kind not in public) == []


def test_importing_loads_no_framework_chroma_or_model_and_writes_nothing():
    script = (
        "import sys, biomem; print(*sys.modules)\n"
        "from biomem import *; import biomem.admin, biomem.attention; print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    bare, whole = ({name.partition(".")[0] for name in line.split()} for line in printed.stdout.splitlines())
    assert bare & {"numpy", "pydantic", "sqlalchemy"} == set()
    frameworks = {"fastapi", "langchain", "langchain_core", "langgraph", "llama_index", "mcp", "typer"}
    assert whole & {*frameworks, "chromadb", "huggingface_hub", "onnxruntime", "psycopg", "tokenizers"} == set()
    assert (printed.stderr, list(Path().iterdir())) == ("", [])


if __name__ == "__main__":
    PINNED.write_text(surface(), encoding="utf-8", newline="\n")
