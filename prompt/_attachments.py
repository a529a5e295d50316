"""Images, recordings and files in content blocks of any provider's shape: what they hold, and what they cost."""

from __future__ import annotations

import base64
import binascii
import io
import logging
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_to_bytes

from biomem.text._tokens import Counter

ATTACHMENT_TOKENS = 765
"""An image, or a file of unknown size: what OpenAI charges for a square image in high detail."""
SMALL_IMAGE_TOKENS = 85
"""An image with `detail: low`."""
PAGE_TOKENS = 2300
"""A page of a PDF, which Claude reads both as text and as an image. Other providers charge less."""

_IMAGES = frozenset({"image", "image_url", "input_image", "image_generation_call", "computer_screenshot"})
_FILES = frozenset({"audio", "input_audio", "video", "media", "file", "input_file", "document", "text-plain"})
_KEPT_FILES = 16  # A file comes back with every call.
_log = logging.getLogger("biomem")


def is_attachment(block: object) -> bool:
    return _kind(block) in _IMAGES or is_file(block)


def is_file(block: object) -> bool:
    return _kind(block) in _FILES


def _kind(block: object) -> str:
    if not isinstance(block, dict):
        return ""
    # Bedrock names a block by its only key.
    return str(block.get("type") or next((key for key, value in block.items() if isinstance(value, dict)), ""))


def attachment_tokens(block: Mapping[str, Any], count: Counter) -> int:
    """A text file costs its text, and a PDF its pages."""
    if not is_file(block):
        return SMALL_IMAGE_TOKENS if "low" in _fields(block, "detail") else ATTACHMENT_TOKENS
    known = block.get("tokens")  # From an adapter that could read the file.
    if (text := _plain_text(block)) is not None:
        tokens = count(text)
    elif payload := _payload(block):
        tokens = file_tokens(payload, count)
    else:
        tokens = known if isinstance(known, int) and known > 0 else ATTACHMENT_TOKENS
    return tokens + sum(map(count, _strings(block, "title", "context", "filename", "name")))


def file_tokens(payload: str | bytes, count: Counter) -> int:
    pages, text = _read(payload)
    return PAGE_TOKENS * pages if pages else count(text) if text else ATTACHMENT_TOKENS


def file_text(block: Mapping[str, Any]) -> str | None:
    """The text of a text file or a PDF, under a line that names it. None if it has none."""
    text = _plain_text(block)
    if text is None and (payload := _payload(block)):
        _, text = _read(payload, pdf_text=True)
    name = next(iter(_strings(block, "title", "filename", "name")), "an attached file")
    return f"[{name}, as text only]\n{text}" if text and text.strip() else None


@lru_cache(_KEPT_FILES)
def _read(payload: str | bytes, *, pdf_text: bool = False) -> tuple[int, str]:
    """A file's pages, if it is a PDF, and its text. That of a PDF is slow to read, so it must be asked for."""
    import chardet  # Both are slow to load, and most processes see no file.
    from pypdf import PdfReader

    data = _decoded(payload)
    if not data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-"):
        encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
        return 0, data.decode(encoding, "replace") if encoding else ""
    try:
        pages = PdfReader(io.BytesIO(data)).pages
        return len(pages), "\n\n".join(page.extract_text() for page in pages) if pdf_text else ""
    except Exception as error:  # noqa: BLE001  A damaged file may make the parser raise anything.
        # The provider may still read it, and raising would break every later turn of the conversation.
        _log.warning("An attached PDF can't be read, so its pages are estimated: %s", type(error).__name__)
        return max(1, data.count(b"/Type/Page") + data.count(b"/Type /Page")), ""


def _plain_text(block: Mapping[str, Any]) -> str | None:
    """The text of a file that is given as text, not as bytes."""
    if "text" in [*_fields(block, "type"), *_fields(block, "source_type")] or _strings(block, "text"):
        return "\n".join(_strings(block, "text", "data", "url" if block.get("source_type") == "text" else "text"))
    return "\n".join(_strings(block, "content")) or None


def _payload(block: Mapping[str, Any]) -> str | bytes | None:
    """The file's bytes, as they are given. None if it is only named, or is a recording."""
    media = ("audio", "video", "image")
    if _kind(block) == "input_audio" or any(kind.startswith(media) for kind in _strings(block, "type", "mime_type")):
        return None
    for value in _fields(block, "base64", "data", "file_data", "bytes", "$bytes"):
        if value and isinstance(value, str | bytes):
            return value
    if urls := [url for url in _strings(block, "url") if url.startswith("data:")]:
        return urls[0]
    return None


def _decoded(payload: str | bytes) -> bytes:
    data = payload.encode(errors="replace") if isinstance(payload, str) else payload
    if data.startswith(b"data:"):
        header, _, data = data.partition(b",")
        if not header.endswith(b";base64"):
            return unquote_to_bytes(data)
    try:
        return base64.b64decode(data.replace(b"\r", b"").replace(b"\n", b""), validate=True)
    except binascii.Error:  # Bedrock takes the bytes themselves.
        return data


def _fields(value: object, *keys: str) -> Iterator[Any]:
    """The values under these keys, at any depth, since each provider nests them its own way."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in keys:
                yield inner
            yield from _fields(inner, *keys)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _fields(inner, *keys)


def _strings(value: object, *keys: str) -> list[str]:
    return [found for found in _fields(value, *keys) if isinstance(found, str)]
