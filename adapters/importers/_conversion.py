"""The text of a PDF, and a Word file as HTML."""

from __future__ import annotations

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator

from biomem import _arguments
from biomem._errors import InputError
from biomem.adapters.importers._files import Allowance

_INSTALL = "the documents extra. In biomem's folder, run: pip install '.[documents]'"
_LEAST_PAGES, _LEAST_LINES = 3, 3
_CODE_STYLES = ("Code", "Source Code", "HTML Preformatted", "Preformatted Text")
_STYLES = "\n".join(
    ["p[style-name='Title'] => h1:fresh", *(rf"p[style-name='{name}'] => pre:separator('\n')" for name in _CODE_STYLES)]
)


def pdf_pages(raw: bytes, name: str) -> list[str]:
    """The text of each page, which is empty for a picture."""
    from pypdf import PdfReader, errors  # Slow to load.

    try:
        # Form feeds part the pages, so none may stand inside one.
        pages = [page.extract_text().replace("\f", "\n").strip() for page in PdfReader(io.BytesIO(raw)).pages]
    except errors.FileNotDecryptedError as error:
        raise InputError(f"{name} is encrypted. Save a copy without the password, and import that.") from error
    except errors.DependencyError as error:
        raise InputError(f"{name} can't be read ({error}). An encrypted PDF needs {_INSTALL}") from error
    except Exception as error:  # A damaged file may make the parser raise anything.
        raise InputError(f"{name} is damaged, or is not a PDF ({error}). Download or save it again.") from error
    return _without_running_lines(pages)


def _without_running_lines(pages: list[str]) -> list[str]:
    """A header or footer would stand inside each sentence that runs over a page. Only the first header is kept."""

    def edges(number: int, lines: list[str]) -> dict[int, str]:
        places = (0, len(lines) - 1) if len(lines) > _LEAST_LINES else ()
        return {i: re.sub(rf"\b{number}\b(?= of |/|\W*$)", "#", lines[i], count=1).strip() for i in places}

    split = [page.split("\n") for page in pages]
    found = [edges(number, lines) for number, lines in enumerate(split, 1)]
    times = Counter(line for own in found for line in set(own.values()))
    running = {line for line, count in times.items() if count >= max(_LEAST_PAGES, 0.8 * len(pages))}
    return [
        "\n".join(line for i, line in enumerate(lines) if own.get(i) not in running or (page, i) == (0, 0))
        for page, (lines, own) in enumerate(zip(split, found, strict=True))
    ]


def volumes(pages: list[str]) -> Iterator[tuple[int, str]]:
    """The pages joined into as few texts as the limit allows, each with its first page's number."""
    first = size = 0
    for number, page in enumerate(pages):
        if number > first and size + len(page) > _arguments.MAX_TEXT_CHARS:
            yield first + 1, "\f".join(pages[first:number])
            first, size = number, 0
        size += len(page) + 1
    yield first + 1, "\f".join(pages[first:])


def docx_html(raw: bytes, name: str, megabytes: int) -> str:
    try:
        import mammoth
    except ImportError as error:
        raise InputError(f"{name} is a Word file, which needs {_INSTALL}") from error

    def fault(error: Exception) -> InputError:
        return InputError(f"{name} is damaged, encrypted or not a Word file ({error}). Save it again as .docx.")

    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise fault(error) from error
    Allowance(megabytes).take(unpacked, f"{name}, unpacked,")
    try:
        no_data = mammoth.images.img_element(lambda _: {})
        return str(mammoth.convert_to_html(io.BytesIO(raw), style_map=_STYLES, convert_image=no_data).value)
    except Exception as error:  # A damaged file may make the parser raise anything.
        raise fault(error) from error
