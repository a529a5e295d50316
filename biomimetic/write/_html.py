"""HTML as Markdown: its headings, lists, tables and code, without what a reader doesn't see as its text."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from biomem._errors import InputError

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

_PAGE = re.compile(r"[\s\ufeff]*(?:(?><\?xml.*?\?>|<!--.*?-->)\s*)*<(?:!doctype\s+html|html)[\s>]", re.I | re.S)
_UNREAD = "title, script, style, template, svg, nav, [role=navigation], colgroup, a.headerlink"
# markdownify takes these for inline tags, and would run their words together.
_BLOCKS = "address, aside, center, details, fieldset, figure, footer, form, header, legend, main, summary"
_OUTSIDE = ("http://", "https://", "mailto:")
_MOST_SPANNED = 1000


class Page(NamedTuple):
    text: str
    title: str | None


def is_page(text: str) -> bool:
    """A fragment is not one, since Markdown may open with a tag."""
    return bool(_PAGE.match(text))


def as_markdown(html: str) -> Page:
    from bs4 import BeautifulSoup  # Both are slow to load, and most processes read no page.
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
            """The fence outgrows any that the code holds."""
            fence, code = max(["``", *re.findall("`+", text)], key=len) + "`", text.strip("\n").rstrip()
            return f"\n\n{fence}\n{code}\n{fence}\n\n" if code else ""

    # Without a doctype, Beautiful Soup warns of a text that looks like XML or a file's name.
    page = ("<!doctype html>" + html.lstrip("\ufeff")).encode(errors="replace")
    # Python's own parser nests the cells and items whose end tags are left out, as HTML allows.
    soup = BeautifulSoup(page, "lxml", from_encoding="utf-8")
    named = soup.select_one("head > title")
    title = " ".join(named.get_text().split()) if named else None
    for tag in soup.select(_UNREAD):
        tag.extract()
    for picture in soup.select("img"):
        picture.replace_with(str(picture.get("alt", "")))
    for tag in soup.select("a, video"):
        if not str(tag.get("href")).startswith(_OUTSIDE):
            tag.unwrap()
    for tag in soup.select(_BLOCKS):
        tag.name = "div"
    for table in soup.select("table"):
        _straighten(soup, table)
    # An escape would hide a name such as max_size from a search, and without a mark 10² would read as 102.
    converter = Converter(
        heading_style="atx",
        bullets="-",
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
        sup_symbol="^",
    )
    try:
        return Page(converter.convert_soup(soup).strip(), title or None)
    except RecursionError as error:
        raise InputError("The HTML is nested too deeply. Close its tags, or save it as text.") from error


def _straighten(soup: BeautifulSoup, table: Tag) -> None:
    """Make a table one that Markdown can hold, with every value still under its own header."""
    for caption in table.select(":scope > caption"):
        caption.name = "p"
        table.insert_before(caption)
    rows = table.select(":scope > tr, :scope > * > tr")
    cells = [row.find_all(["td", "th"], recursive=False) for row in rows]
    has_header = any(cell.name == "th" for row in cells for cell in row)
    if not has_header and table.select_one("table, pre, h1, h2"):  # It lays the page out, and a row would be one line.
        for tag in (table, *rows, *(cell for row in cells for cell in row)):
            tag.name = "div"
        return
    for text in table.find_all(string=re.compile(r"\|")):
        text.replace_with(type(text)(text.replace("|", r"\|")))  # A comment stays one.
    hanging: dict[int, tuple[str, int]] = {}
    for number, (row, own) in enumerate(zip(rows, cells, strict=True)):
        column = 0
        for cell in (*own, None):
            while column in hanging and hanging[column][1] > number:
                row.append(soup.new_tag("td", string=hanging[column][0]))
                column += 1
            if cell is not None:
                row.append(cell)
                for _ in range(_span(cell, "colspan")):
                    hanging[column] = cell.get_text(" "), number + _span(cell, "rowspan")
                    column += 1


def _span(cell: Tag, name: str) -> int:
    given = str(cell.get(name, ""))[:9]
    return min(max(int(given), 1), _MOST_SPANNED) if given.isdecimal() else 1
