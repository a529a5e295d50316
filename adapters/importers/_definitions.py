"""Split source code at its definitions. It reads lines and indentation, so it needs no grammar for each language."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

LANGUAGES = {
    suffix: language
    for language, suffixes in {
        "python": "py pyi",
        "javascript": "js jsx mjs cjs vue svelte",
        "typescript": "ts tsx mts",
        "c": "c h",
        "cpp": "cc cpp cxx hh hpp",
        "csharp": "cs",
        "rust": "rs",
        "ruby": "rb",
        "kotlin": "kt kts",
        "elixir": "ex exs",
        "haskell": "hs",
        "julia": "jl",
        "perl": "pl pm",
        "powershell": "ps1",
        "sh": "sh bash zsh",
        **{name: name for name in ("go", "java", "swift", "scala", "php", "lua", "dart", "zig", "sql", "r", "css")},
    }.items()
    for suffix in suffixes.split()
}
LONGEST_CHARS = 1200
"""A longer class is split again, at its methods."""

_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\([\w ]+\))?|public|private|protected|internal|static|abstract|final|async|unsafe|"
    r"local|open|data|sealed|override|partial|suspend|typedef|declare) +){0,6}"
)
_CONTROL = r"(?!(?:if|else|elif|for|foreach|while|switch|catch|return|do|try|with|new|throw|await|case|match|using)\b)"
_DEFINITION = re.compile(
    rf"{_MODIFIERS}(?:"
    r"(?P<keyword>def|defp|defmodule|class|function\*?|fn|fun|func|sub|struct|enum|interface|trait|impl|module|"
    r"namespace|object|type)(?:<[^>]*>)? +(?:\([^)]*\) *)?(?:self\.)?(?P<a>[\w$.]+)"
    r"|(?:const|let|var) +(?P<b>[\w$]+)(?::[^=]+)? *= *(?:async +)?(?:function\b|\([^)]*(?:\)[^=]*=>|$)|\w+ *=>)"
    r"|(?i:create +(?:or +replace +)?(?:table|view|function|procedure|trigger) +(?:if +not +exists +)?)(?P<c>[\w.]+)"
    r"|(?P<d>[\w.]+) *<- *function\b"
    rf"|{_CONTROL}(?:[\w:<>,\[\]*&?]+ +){{0,5}}[*&]*(?P<e>[\w:~$]+) *\([^;=]*\)[^;=(){{]*(?P<brace>\{{)? *$)"
)
_PREAMBLE = ("#", "//", "/*", "*", "@", "--", "[", "template")
_CONTAINERS = ("class", "impl", "module", "defmodule", "namespace", "object", "trait", "interface", "struct", "enum")
_LONGEST_LINE = 300


class Part(NamedTuple):
    """`name` is empty for what stands before the first definition."""

    name: str
    text: str


class _Head(NamedTuple):
    line: int
    indent: int
    name: str
    container: bool


def split_definitions(code: str) -> list[Part]:
    """All of the code in order, each definition with the comments and decorators above it."""
    lines = code.split("\n")
    parts = _split(lines, 0, len(lines), list(_heads(lines)), "")
    return [Part(name, text.strip("\n").rstrip()) for name, text in parts if text.strip()]


def _heads(lines: list[str]) -> Iterator[_Head]:
    quoted = False
    for number, line in enumerate(lines):
        bare = line.strip()
        if not quoted and len(bare) <= _LONGEST_LINE and (found := _DEFINITION.match(bare)):
            opens = found["brace"] or "".join(lines[number + 1 : number + 2]).strip() == "{"
            if opens or not found["e"]:  # Without a body, it is a call.
                name = next(found[group] for group in "abcde" if found[group])
                yield _Head(number, len(line) - len(line.lstrip()), name, found["keyword"] in _CONTAINERS)
        quoted ^= line.count('"""') % 2 == 1


def _split(lines: list[str], start: int, end: int, heads: list[_Head], owner: str) -> Iterator[Part]:
    outermost = min((head.indent for head in heads), default=0)
    places = [i for i, head in enumerate(heads) if head.indent == outermost]
    cuts = [_with_preamble(lines, heads[i].line, heads[i - 1].line + 1 if i else start) for i in places]
    yield Part(owner, "\n".join(lines[start : cuts[0] if cuts else end]))
    for n, place in enumerate(places):
        last = n + 1 == len(places)
        first, after, head = cuts[n], end if last else cuts[n + 1], heads[place]
        name, text = f"{owner}.{head.name}".lstrip("."), "\n".join(lines[first:after])
        inner = heads[place + 1 : None if last else places[n + 1]]
        if head.container and inner and len(text) > LONGEST_CHARS:
            yield from _split(lines, first, after, inner, name)
        else:
            yield Part(name, text)


def _with_preamble(lines: list[str], line: int, limit: int) -> int:
    while line > limit and lines[line - 1].lstrip().startswith(_PREAMBLE):
        line -= 1
    return line
