"""Find a text's blocks, and which block each one can't be read without.

Markdown's parser does the work. Other kinds of text are first respelled as Markdown, line for line.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from biomem.text._units import FENCE, is_source, is_wrapped_in

# Contracts and PDFs indent their prose, so an indent alone doesn't make code.
_MARKDOWN = MarkdownIt().enable("table").disable(["code", "html_block", "reference"])
_HEADING_CHARS = 120
_ATX = re.compile(r"^#{1,6} \S", re.MULTILINE)
_UNDERLINE = re.compile(r"([=\-~^\"'*+#])\1{2,}")
_BOXED = re.compile(r"^\* (.*) \*$")
# A rule of a reStructuredText table.
_BORDER = re.compile(r"={2,}(?: +={2,})+|-{2,}(?: +-{2,})+|\+(?:[-=]+\+){2,}")
_PROSE = re.compile(r"^[^#\n]*\w \w+[.!?;,](?:\s|$)|^\(\w+\) ", re.MULTILINE)
_GOES_ON = re.compile(r"(?:[;,]|[;,] (?:and|or))$")
_EMPTY_CELL = re.compile(r"\| +\|")
_EQUALS = re.compile(r"((?:= ?){1,6}) \w")
_BULLET = re.compile(r"^(\s*)(?:[•◦▪●‣–\uf0b7\x7f]|\(?(?:[a-z]|[ivx]{2,4})\)|\(\d\d?\))\s+")
_STEP = re.compile(r"^(\s*)(?:Step (\d\d?)[.:]|#\.)\s+")
_NUMBERED = re.compile(
    r"(?:(?i:article|section|chapter|part|appendix) [\dIVXA-Z]+|\d\d?((?:\.\d\d?)*))[.:]?\s+(?=[A-Z])"
)
_ITEM = re.compile(r"(?:[-*+]|\d{1,3}[.)]) ")
_CODE_DIRECTIVE = re.compile(r"\s*\.\. (?:code|code-block|sourcecode)::|(?!\s*\.\. ).*::$")
_TITLE_WORDS, _BODY_CHARS, _SAMPLE_ROWS = 8, 30, 20


class Shape(IntEnum):
    """What a block is. The numbers are stored."""

    PARAGRAPH = 0
    HEADING = 1
    ITEM = 2
    CODE = 3
    ROW = 4


class Block(NamedTuple):
    """It runs to the next block's start. `parent` is its lead-in, header row, outer item or heading, or else -1."""

    start: int
    shape: Shape
    parent: int


class Layout(NamedTuple):
    blocks: list[Block]
    procedures: list[tuple[int, int]]
    """Each numbered list's first block, and the one after its last."""


def layout_of(text: str, *, is_document: bool) -> Layout:
    """Only a document's headings are guessed. A message has those that its writer marked."""
    raw = text.replace("\f", "\n").split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in raw)]
    lines = [_BOXED.sub(r"\1", line.rstrip().replace("\r", " ")).rstrip() for line in raw]
    if is_document and (rows := _csv_rows(lines)):
        return Layout([Block(starts[row], Shape.ROW, 0 if i else -1) for i, row in enumerate(rows)], [])
    tokens: list[Token] = []
    is_plain = is_document and not _ATX.search(text)
    spelled = _respelled(lines, guess=is_plain) if is_document else lines
    if is_plain:
        # A PDF has no blank lines, and Markdown needs one before a list that is indented or doesn't start at 1.
        order = [n for n, line in enumerate(spelled) for _ in range(1 + bool(_ITEM.match(line.lstrip())))]
        spelled = ["" if n == following else spelled[n] for n, following in pairwise([*order, -1])]
        lines, starts = [lines[n] for n in order], [starts[n] for n in order]
    _MARKDOWN.block.parse("\n".join(spelled), _MARKDOWN, {}, tokens)
    return _Reader(lines, starts).read(tokens)


def _csv_rows(lines: list[str]) -> list[int]:
    """The line on which each row starts, if the text is a table of separated values."""
    for delimiter in ",;\t":
        reader, found, line = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter), [], 0
        header = lines[0].split(delimiter)
        is_prose = f"{delimiter} " in lines[0] and any(cell.count(" ") > 4 for cell in header)
        if len(header) < 2 or is_prose or lines[0].endswith((",", ";", ".")):
            continue
        try:
            for cells in reader:
                found += [(line, len(cells))] * bool(cells)
                line = reader.line_num
        except csv.Error:
            continue  # It isn't one.
        if len(found) > 2 and len({width for _, width in islice(found, _SAMPLE_ROWS)}) == 1:
            return [line for line, _ in found]
    return []


def _respelled(lines: list[str], *, guess: bool) -> list[str]:
    spelled, styles, fence, in_list, i = list(lines), list[str](), "", False, 0
    while i < len(lines):
        line, bare, after = lines[i], lines[i].strip(), "".join(lines[i + 1 : i + 2]).strip()
        is_title = guess and _UNDERLINE.fullmatch(after) and 0 < len(bare) <= len(after) + 2
        if fence or (FENCE.match(line) and not (guess and _UNDERLINE.fullmatch(bare) and len(bare) > 4)):
            fence = bare[:3] if not fence else "" if bare.startswith(fence) else fence
        elif _BORDER.fullmatch(bare) or (bare and _BORDER.fullmatch(after)):
            end = next((n for n in range(i, len(lines)) if not lines[n]), len(lines))
            spelled[i:end] = ["|-|" if n == i + 1 else "|x|" for n in range(i, end)]
            i = end - 1
        elif is_title and any(map(str.isalnum, bare)):
            styles += [after[0]] * (after[0] not in styles)
            spelled[i : i + 2] = _heading(styles.index(after[0]) + 1), ""
            i += 1
        elif guess and _UNDERLINE.fullmatch(bare):
            spelled[i] = ""
        elif (end := _code_end(lines, i)) > i:
            spelled[i:end] = [line[: _indent(line)] + "`" * 30, *[""] * (end - i - 1)]
            spelled[end - 1] = spelled[i] if end - i > 1 else "`"
            i = end - 1
        elif guess and (level := _guessed_level(lines, i)):
            spelled[i] = _heading(len(styles) + level)
        else:
            spelled[i] = _STEP.sub(lambda step: f"{step[1]}{step[2] or 1}. ", _BULLET.sub(r"\1- ", line))
            is_item, before = bool(_ITEM.match(spelled[i].lstrip())), lines[i - 1].strip() if i else ""
            if is_item and guess and is_wrapped_in(before, bare, _BULLET.sub("- ", after), in_list=in_list):
                spelled[i], is_item = f"{line[: _indent(line)]}x", False
            in_list = is_item or (in_list and bool(bare))
        i += 1
    return spelled


def _heading(level: int) -> str:
    return f"{'#' * min(level, 6)} x"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _code_end(lines: list[str], i: int) -> int:
    """Where the indented code that starts on this line ends, or else this line."""
    if i < 2 or lines[i - 1] or not lines[i] or _indent(lines[i]) <= (outer := _indent(lead := lines[i - 2])):
        return i
    end = i
    while end < len(lines) and (not lines[end] or _indent(lines[end]) > outer):
        end += 1
    code = "\n".join(lines[i:end]).strip()
    is_set_off = _indent(lines[i]) >= outer + 4 and not _ITEM.match(lead.lstrip()) and not _ITEM.match(code)
    is_code = is_set_off and lead.endswith((":", ".")) and not _PROSE.search(code)
    return end if is_code or _CODE_DIRECTIVE.match(lead) or is_source(code) else i


def _guessed_level(lines: list[str], i: int) -> int:
    """A heading that nothing marks is a short line with no stop, between the end of a sentence and the next."""
    bare = lines[i].strip()
    if equals := _EQUALS.match(bare):
        return equals[1].count("=")
    numbered = _NUMBERED.match(bare)
    title = bare[numbered.end() :] if numbered else bare
    # A contract's clause has a title in capitals, with a stop. A step's text would be indented under it.
    is_apart = i + 2 < len(lines) and not lines[i + 1] and _indent(lines[i + 2]) <= _indent(lines[i])
    if numbered and is_apart and all(word[0].isupper() for word in title.split() if len(word) > 4):
        title = title.removesuffix(".") or title
    if not title[:1].isupper() or title.count(" ") >= _TITLE_WORDS or not (title[-1].isalnum() or title[-1] in "?)"):
        return 0
    before = lines[i - 1].strip() if i else ""
    after = next((line.strip() for line in lines[i + 1 : i + 4] if line.strip()), "")
    if (
        (before and before[-1] not in '.!?"”' and not numbered)
        or before.endswith((":", ","))
        or re.search(r"[|:\t]", title)
    ):
        return 0
    if _ITEM.match(bare) and (_ITEM.match(after) or _ITEM.match(before)):
        return 0
    opens_text = len(after) >= max(_BODY_CHARS, 1.3 * len(bare)) and (after[0].isupper() or not after[0].isalpha())
    opens_text |= bool(numbered and not _ITEM.match(bare) and before.endswith(".") and after[:1].isupper())
    if not (opens_text or _ITEM.match(after) or _NUMBERED.match(after) or (after[:1].isupper() and after[-1] in ".:")):
        return 0
    return 1 + (numbered[1] or "").count(".") if numbered else 1 if bare.isupper() else 4


class _Reader:
    """Turns the parser's tokens into blocks."""

    def __init__(self, lines: list[str], starts: list[int]) -> None:
        self._lines, self._starts = lines, starts
        self._blocks: list[Block] = []
        self._procedures: list[tuple[int, int]] = []
        self._headings: list[tuple[str, int]] = []
        self._next_step: int | None = None

    def read(self, tokens: list[Token]) -> Layout:
        self._siblings(iter(tokens), None)
        if self._blocks:
            self._blocks[0] = self._blocks[0]._replace(start=0)
        return Layout(self._blocks, self._procedures)

    def _add(self, line: int, shape: Shape, parent: int) -> int:
        if not self._blocks or self._blocks[-1].start < self._starts[line]:
            self._blocks.append(Block(self._starts[line], shape, parent))
        return len(self._blocks) - 1

    def _siblings(self, tokens: Iterator[Token], owner: int | None) -> None:
        """Read up to the end of the enclosing item or quotation. `owner` is that item."""
        lead, last_line = None, 0
        for token in tokens:
            if token.type in ("list_item_close", "blockquote_close"):
                return
            if not token.map or token.type in ("inline", "hr"):
                continue
            line, above = token.map[0], owner if owner is not None else self._headings[-1][1] if self._headings else -1
            parent = above if lead is None else lead
            if token.type == "heading_open" and owner is None and len(self._lines[line]) <= _HEADING_CHARS:
                self._heading(token.tag, line)
                lead = None
            elif token.type in ("paragraph_open", "heading_open"):
                last = self._lines[last_line] if lead is not None else "."
                # A page break parts a paragraph in mid-sentence.
                if not (
                    (last[-1:].isalpha() or last[-1:] in ",-")
                    and not last.endswith(("; and", "; or"))
                    and self._lines[line].lstrip()[:1].islower()
                ):
                    if lead is not None and _GOES_ON.search(last[-8:]):  # A list with no marks.
                        above = self._blocks[lead].parent
                    lead = self._add(line, Shape.PARAGRAPH, parent if last.endswith(":") else above)
                last_line = token.map[1] - 1
            elif token.type == "blockquote_open":
                self._siblings(tokens, parent)
                lead = None
            else:
                self._compound(token, tokens, parent, is_outermost=owner is None)
                lead = None

    def _heading(self, tag: str, line: int) -> None:
        self._headings = [heading for heading in self._headings if heading[0] < tag]
        self._headings.append((tag, self._add(line, Shape.HEADING, self._headings[-1][1] if self._headings else -1)))
        self._next_step = None

    def _compound(self, opening: Token, tokens: Iterator[Token], parent: int, *, is_outermost: bool) -> None:
        if opening.type == "fence" and opening.map:
            self._add(opening.map[0], Shape.CODE, parent)
            return
        first, number = len(self._blocks), int(opening.attrs.get("start", 1))
        is_procedure = opening.type == "ordered_list_open" and is_outermost
        # Code or a remark between two steps doesn't end their procedure.
        if is_procedure and number == self._next_step:
            first = self._procedures.pop()[0]
            parent = self._blocks[first].parent
        for token in tokens:
            if token.level == opening.level:
                break
            if token.type == "tr_open" and token.map:
                row = self._add(token.map[0], Shape.ROW, parent)
                # A header cell that spans columns has their own names in the row below.
                is_spanned = row == first + 1 and _EMPTY_CELL.search(
                    self._lines[opening.map[0] if opening.map else 0], 1
                )
                parent = row if row == first or is_spanned else parent
            elif token.type == "list_item_open" and token.map:
                self._siblings(tokens, self._add(token.map[0], Shape.ITEM, parent))
                number += 1
        if is_procedure and first < len(self._blocks):
            self._procedures.append((first, len(self._blocks)))
            self._next_step = number
