"""Read settings from the environment and `.env`, and say which variable was wrong."""

from __future__ import annotations

import difflib
import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource

from biomem._decoding import decoded
from biomem.prompt._errors import InputError, SettingsError

PREFIX = "BIOMEM_"
_SECRET = ("_url", "_key", "_token")
_OURS = re.compile(rf"\W*(?:[\w$]+[ :]+)?({PREFIX}\w+)", re.IGNORECASE)


class Variable(NamedTuple):
    name: str
    value: str
    origin: str


class Environment(PydanticBaseSettingsSource):
    """The environment over `.env`. In each, `BIOMEM_NAME` wins over a bare name, which only `bare`'s fields have."""

    def __init__(self, settings: type[BaseSettings], bare: type[BaseSettings]) -> None:
        super().__init__(settings)
        self.found: dict[str, Variable] = {}
        self._unknown: list[str] = []
        known = {f"{PREFIX}{field.upper()}": field for field in settings.model_fields}
        unprefixed = {field.upper(): field for field in bare.model_fields}
        sources = [(".env", read_dotenv(Path(".env"))), ("the environment", dict(os.environ))]
        # A bare name may be another program's, so even one in the environment yields to a prefixed one in `.env`.
        for names in (unprefixed, known):
            for origin, variables in sources:
                for name, value in variables.items():
                    if name.upper() in names and value and value.strip():
                        self.found[names[name.upper()]] = Variable(name, value.strip(), origin)
        for origin, variables in sources:
            for name in variables:
                if name.upper().startswith(PREFIX) and name.upper() not in known:
                    self._unknown.append(f"{name} in {origin} is not a biomem setting. {_nearest(name.upper(), known)}")

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        variable = self.found.get(field_name)
        return variable and variable.value, field_name, False

    def __call__(self) -> dict[str, Any]:
        for message in self._unknown:
            warnings.warn(message, stacklevel=2)
        return {field: variable.value for field, variable in self.found.items()}


def _nearest(name: str, known: Iterable[str]) -> str:
    return f"Did you mean {difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]}?"


def read_dotenv(path: Path) -> Mapping[str, str | None]:
    """The file may be another program's too, so a line that can't be read is an error only if it is ours."""
    try:
        text = decoded(path.read_bytes(), str(path.resolve())) if path.is_file() else ""
    except OSError as error:
        raise SettingsError(f"Can't read {path.resolve()}: {error.strerror}. Fix its permissions.") from error
    except InputError as error:
        raise SettingsError(str(error)) from error
    readable = []
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        ours = _OURS.match(written) if binding.error or binding.key else None
        if ours and (binding.key != ours[1] or binding.value is None or binding.value.startswith(tuple("“„‘"))):
            line = binding.original.line + written.count("\n", 0, ours.start(1))
            raise SettingsError(
                f"Can't read line {line} of {path.resolve()}. Write {ours[1]}=value, with closed, straight quotes."
            )
        readable += [] if binding.error else [written]
    return dotenv_values(stream=io.StringIO("".join(readable)))


def describe(error: ValidationError, arguments: Mapping[str, Any], environment: Environment) -> str:
    """One sentence for each bad value."""
    sentences = []
    for problem in error.errors():
        advice = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            sentences.append(f"Bad settings: {advice}.")
            continue
        field = str(problem["loc"][0])
        value = "<hidden>" if field.endswith(_SECRET) else repr(problem["input"])
        if problem["type"] == "extra_forbidden":
            sentences.append(f"{field} is not a setting. {_nearest(field, environment.settings_cls.model_fields)}")
        elif field in arguments:
            sentences.append(f"Bad setting {field}={value}: {advice}.")
        else:
            variable = environment.found[field]
            sentences.append(f"Bad setting {variable.name}={value} in {variable.origin}: {advice}.")
    return " ".join(sentences)
