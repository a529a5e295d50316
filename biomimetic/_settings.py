"""Every setting, with its default and its range."""

from __future__ import annotations

import difflib
import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from biomem._errors import InputError, SettingsError
from biomem.text._decoding import decoded
from biomem.text._time import zone

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0)]
PREFIX = "BIOMEM_"
_SECRET = ("_url", "_key", "_token")
_OURS = re.compile(rf"\W*(?:[\w$]+[ :]+)?({PREFIX}\w+)", re.IGNORECASE)


class _Mechanisms(BaseSettings):
    """Settings that are read by their bare name too. The `BIOMEM_` form wins."""

    importance_weight_surprise: Weight = 0.60
    importance_weight_relevance: Weight = 0.20
    importance_weight_decay: Weight = 0.10
    importance_weight_habituation: Weight = 0.10
    gradient_threshold_full: Share = 0.75
    gradient_threshold_chunks: Share = 0.50
    gradient_threshold_summary: Share = 0.20

    context_cache_enabled: bool = True
    context_cache_persona_ttl: Seconds = 86400
    context_cache_faq_ttl: Seconds = 3600
    context_cache_memory_ttl: Seconds = 300
    context_cache_max_size: Positive = 100

    context_habituation_enabled: bool = True
    habituation_decay_rate: Share = 0.8
    habituation_threshold: Share = 0.1
    habituation_reset_on_change: bool = True

    attention_spotlight_enabled: bool = True
    spotlight_focus_count: Count = 3
    spotlight_token_budget: Count = 4000
    periphery_token_budget: Count = 2000

    processing_modes_enabled: bool = True
    mode_detection_threshold: Share = 0.7
    analytical_history_limit: Count = 10
    creative_history_limit: Count = 3
    conversational_history_limit: Count = 5

    memory_decay_enabled: bool = True
    decay_half_life_hours: Annotated[float, Field(gt=0)] = 168

    semantic_chunking_enabled: bool = True
    chunk_similarity_threshold: Share = 0.8
    max_chunk_size: Positive = 5


class Settings(_Mechanisms):
    """biomem's settings: from arguments, then the environment, then `.env`, then the defaults.

    Each is read from its name in capitals, after `BIOMEM_`. `docs/settings.md` describes them all.

    Raises:
        SettingsError: a value is wrong. The message names the variable, the value and what would work.
    """

    model_config = SettingsConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    path: Path = Path(".biomem")
    context_budget: Positive = 2000
    prompt_budget: Positive = 8000
    embedder: Annotated[str, Field(min_length=1)] = "Xenova/all-MiniLM-L6-v2"
    encoding: Annotated[str, Field(min_length=1)] = "o200k_base"
    offline: bool = False
    ranking: Literal["relevance", "importance"] = "relevance"
    timezone: str = "UTC"
    search: Literal["auto", "chroma", "scan"] = "auto"
    cache_megabytes: Positive = 512
    encryption_key: SecretStr | None = None
    mask_credentials: bool = True
    lifetime_days: Annotated[float, Field(ge=0, le=36500)] = 0
    unstored_tools: str = ""
    database_url: SecretStr | None = None
    database_timeout: Annotated[float, Field(gt=0, le=86400)] = 60
    chroma_url: SecretStr | None = None
    chroma_token: SecretStr | None = None
    chroma_timeout: Annotated[float, Field(gt=0, le=86400)] = 10
    chroma_collections: Positive = 32
    working_memory_enabled: bool = True
    instructions_enabled: bool = True
    instructions_share: Share = 0.25
    profile_share: Share = 0.25
    reader: Literal["auto", "words"] = "auto"
    engrams_enabled: bool = True
    tool_limit: Count = 0
    consolidation_age_days: Annotated[float, Field(ge=0)] = 7
    version_depth_conversation: Count = 10
    version_depth_engrams: Count = 5
    version_depth_code: Count = 3
    version_depth_documents: Count = 1
    version_depth_tools: Count = 0
    version_depth_web: Count = 0
    api_key: SecretStr | None = None
    allowed_hosts: str = ""
    max_request_megabytes: Annotated[float, Field(gt=0)] = 16

    _url_given: bool = False

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise SettingsError(describe(error, values, Environment(type(self), _Mechanisms))) from None
        self._url_given = "database_url" in values

    @property
    def unstored_names(self) -> frozenset[str]:
        return frozenset(filter(None, map(str.strip, self.unstored_tools.split(","))))

    def check_names_no_other_store(self, folder: Path) -> None:
        """Refuse a folder beside a database from the environment: a forget meant for one would erase the other."""
        configured = "path" in self.model_fields_set and self.path.expanduser().absolute() == folder
        if self.database_url and not self._url_given and not configured:
            raise SettingsError(
                f"path= names the store in {folder}, and BIOMEM_DATABASE_URL names another. To open the folder, give "
                "settings=Settings(database_url=None) or unset the variable. To open the database, leave out path=."
            )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, Environment(settings_cls, _Mechanisms)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        zone(name)
        return name

    @field_validator("database_url")
    @classmethod
    def _postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("use postgresql://user:password@host/database, or leave it unset for SQLite")
        return url or None

    @field_validator("chroma_url")
    @classmethod
    def _http(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            parts = urlsplit(url.get_secret_value()) if url else None
            valid = not parts or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
        except ValueError:  # Its message may quote the password.
            valid = False
        if not valid:
            raise ValueError("use https://host:port or http://host:port, or leave it unset for embedded Chroma")
        return url or None

    @field_validator("chroma_token")
    @classmethod
    def _header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not all("!" <= character <= "~" for character in token.get_secret_value()):
            raise ValueError("a token is printable ASCII with no spaces")
        return token or None

    @field_validator("encryption_key")
    @classmethod
    def _passphrase(cls, key: SecretStr | None) -> SecretStr | None:
        """Trimmed as a variable is, so that a key opens its store whichever way it is given."""
        if key is None:
            return None
        if not (text := key.get_secret_value().strip()):
            raise ValueError("it is empty; give a key, or leave it unset for a store that isn't encrypted")
        if re.search("[\ud800-\udfff]", text):
            raise ValueError("a key is text; write random bytes in hexadecimal or Base64")
        return SecretStr(text)

    @field_validator("ranking", "search", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(value for name, value in self if name.startswith("importance_weight_")):
            raise ValueError("the four IMPORTANCE_WEIGHT_* settings are all 0; make at least one positive")
        full, chunks, summary = (getattr(self, f"gradient_threshold_{n}") for n in ("full", "chunks", "summary"))
        if not full >= chunks >= summary:
            raise ValueError(
                f"GRADIENT_THRESHOLD_FULL={full}, GRADIENT_THRESHOLD_CHUNKS={chunks} and "
                f"GRADIENT_THRESHOLD_SUMMARY={summary} are out of order; use FULL >= CHUNKS >= SUMMARY"
            )
        return self

    @model_validator(mode="after")
    def _key_is_honoured(self) -> Self:
        if self.encryption_key and self.database_url:
            raise ValueError(
                "BIOMEM_ENCRYPTION_KEY can't encrypt PostgreSQL. Use the server's own storage encryption and no key, "
                "or unset BIOMEM_DATABASE_URL for an encrypted folder"
            )
        if self.encryption_key and self.chroma_url:
            raise ValueError(
                "BIOMEM_ENCRYPTION_KEY can't encrypt a Chroma server. Use encrypted disks and no key, "
                "or unset BIOMEM_CHROMA_URL, since recall works without Chroma"
            )
        if self.encryption_key and self.search == "chroma":
            raise ValueError("BIOMEM_ENCRYPTION_KEY can't encrypt Chroma's files. Set BIOMEM_SEARCH to auto or scan")
        return self


def origins() -> dict[str, str]:
    """For each setting that the environment or `.env` gives, its variable and where that was found."""
    return {name: f"{v.name} in {v.origin}" for name, v in Environment(Settings, _Mechanisms).found.items()}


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
                    elif names.get(name.upper()) == "encryption_key" and origin != ".env":
                        # A secret that failed to load must not start a readable store. `.env` has blanks by design.
                        self.found.setdefault("encryption_key", Variable(name, "", origin))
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
