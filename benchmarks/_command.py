"""What the benchmark commands share: their options, the folders for their stores, and their tables."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.corpora import Conversation, DataError
from benchmarks.systems import MODEL
from biomem._errors import BiomemError


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def absolute(text: str) -> Path:
    """A path that stays right after the run changes to its scratch folder."""
    return Path(text).expanduser().resolve()


def _embedder(text: str) -> str:
    return str(absolute(text)) if absolute(text).is_dir() else text


def new_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    parser.add_argument("data", type=absolute, help="a data set's file or folder, gzipped or not")
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N conversations")
    parser.add_argument("--stores", type=absolute, metavar="DIR", help="keep ingested stores here and reuse them")
    parser.add_argument(
        "--embedder", type=_embedder, default=MODEL, metavar="NAME", help="a Hugging Face name or an ONNX folder"
    )
    return parser


def data_name(path: Path) -> str:
    return path.name.split(".json")[0]


def _folder_name(name: str) -> str:
    """A name from a data file, made safe to be one folder's."""
    if re.fullmatch(r"\w[\w-]{0,80}", name):
        return name
    return f"{re.sub(r'[^a-zA-Z0-9]+', '_', name)[-40:]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Stores:
    """A folder for each system and conversation, and for each embedder, whose vectors can't be mixed."""

    root: Path
    embedder: str

    def folder(self, system: str, conversation: Conversation) -> Path:
        name = system if self.embedder == MODEL else f"{system}-{_folder_name(self.embedder)}"
        folder = self.root / name / _folder_name(conversation.id)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


@contextmanager
def running(args: argparse.Namespace) -> Iterator[Stores]:
    """Run in a scratch folder, and end with one clear line if the data or a setting is wrong."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        chdir(scratch),
        mock.patch.dict(os.environ),
    ):
        # A server or a stray .env would pool the conversations; other settings pass through, for ablations.
        for name in ("BIOMEM_DATABASE_URL", "BIOMEM_CHROMA_URL"):
            os.environ.pop(name, None)
        try:
            yield Stores((args.stores or Path(scratch)) / _folder_name(data_name(args.data)), args.embedder)
        except (DataError, BiomemError, OSError) as error:
            sys.exit(f"error: {error}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table whose first column is text and whose others are figures."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
