"""Find a named embedder's files, in a folder or on Hugging Face, and read from them how it is meant to be run."""

from __future__ import annotations

import json
import mmap
import re
from pathlib import Path
from typing import Any, NamedTuple

from biomem._errors import SettingsError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
POOLINGS = ("mean", "cls", "lasttoken", "max")
_ADVICE = "Set BIOMEM_EMBEDDER to a folder with tokenizer.json and model.onnx, or to 'none' for words alone."
# How protobuf writes a tensor's `location` entry: the key, then the length of the file's name.
_EXTERNAL = re.compile(rb"\n\x08location\x12([\x01-\x7f])")
# What these families state only in their model cards, or lose in an export: pooling, query prefix, text prefix.
_FAMILIES = {
    r"\be5-(small|base|large)(?!-instruct)": ("mean", "query: ", "passage: "),
    r"\bnomic-embed-text": ("mean", "search_query: ", "search_document: "),
    r"\bembeddinggemma": ("mean", "task: search result | query: ", "title: none | text: "),
    r"\bbge-(small|base|large|m3)": ("cls", "", ""),
    r"\bqwen3-embedding": ("lasttoken", "", ""),
}


class Recipe(NamedTuple):
    """How a graph turns a text into a vector. A store keeps the recipe that it began with."""

    pooling: str = "mean"
    query_prefix: str = ""
    text_prefix: str = ""
    pooled: bool = False
    """The graph has a `sentence_embedding` output, which takes the place of pooling."""


def refusal(name: str, reason: str) -> SettingsError:
    return SettingsError(
        f"biomem can't run the embedder {name!r}: {reason}. Run it with its own library, and pass that as embedder=: "
        "a function, or a LangChain or LlamaIndex embedding."
    )


def locate(name: str, offline: bool) -> tuple[Path, Path]:
    """The tokenizer's file and the graph's, with any weights that the graph keeps beside it."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        graphs = [folder / file for file in ("onnx/model.onnx", "model.onnx") if (folder / file).is_file()]
        if not graphs or not (folder / "tokenizer.json").is_file():
            raise SettingsError(f"The embedder folder {folder} must hold tokenizer.json and model.onnx.")
        return folder / "tokenizer.json", graphs[0]
    tokenizer = _required(name, "tokenizer.json", None, offline)
    revision = tokenizer.parent.name  # So that no two files come from different commits.
    graph = _required(name, "onnx/model.onnx", revision, offline)
    if name != DEFAULT_MODEL and graph.stat().st_size:
        with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            weights = {data[at.end() : at.end() + at[1][0]].decode(errors="replace") for at in _EXTERNAL.finditer(data)}
        for weight in sorted(weights):
            if not re.fullmatch(r"\w[\w.-]*", weight):
                raise refusal(name, f"its weights in {weight!r} aren't beside its graph")
            _required(name, f"onnx/{weight}", revision, offline)
    return tokenizer, graph


def read_recipe(name: str, folder: Path, *, pooled: bool, offline: bool) -> Recipe:
    """From the files of sentence-transformers. `folder` is the tokenizer's."""
    if name == DEFAULT_MODEL:
        return Recipe()

    def read(file: str) -> Any:
        path = folder / file if Path(name).expanduser().is_dir() else _optional(name, file, folder, offline)
        return json.loads(path.read_bytes()) if path and path.is_file() else {}

    try:
        modules = {module["type"].rpartition(".")[2]: module["path"] for module in read("modules.json")}
        pooling = read(f"{modules.get('Pooling', '1_Pooling')}/config.json")
        prompts = read("config_sentence_transformers.json").get("prompts") or {}
        names = f"{Path(name).name} {read('config.json').get('_name_or_path', '')}".lower()
        usual = Recipe(*next((family for pattern, family in _FAMILIES.items() if re.search(pattern, names)), ()))
        modes = pooling.get("pooling_mode") or [
            re.sub(r"^pooling_mode_|_tokens?$", "", key)
            for key, on in pooling.items()
            if on and key.startswith("pooling_mode_")
        ]
        mode = modes if isinstance(modes, str) else "+".join(modes) if pooling else usual.pooling
        query, text = prompts.get("query"), prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise refusal(name, f"its configuration can't be read ({error!r})") from error
    prefixes = (query or "", text or "") if query or text else (usual.query_prefix, usual.text_prefix)
    if pooled:
        return Recipe("mean", *prefixes, pooled=True)
    if unknown := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise refusal(name, f"its graph lacks the model's {' and '.join(unknown)} layer")
    if mode not in POOLINGS or ("Pooling" in modules and not pooling):
        raise refusal(name, f"its pooling is {mode if pooling else 'missing'!r}, not one of {', '.join(POOLINGS)}")
    if any(prefixes) and pooling.get("include_prompt") is False and mode != "lasttoken":
        raise refusal(name, "it leaves its prefixes out of the pooling")
    return Recipe(mode, *prefixes)


def _optional(repository: str, file: str, snapshot: Path, offline: bool) -> Path | None:
    from huggingface_hub import constants

    # Offline, an absent file looks like one that was never fetched. config.json is fetched last, so it vouches for all.
    if (offline or constants.HF_HUB_OFFLINE) and (snapshot / "config.json").is_file():
        return snapshot / file
    return _fetch(repository, file, snapshot.name, offline)


def _required(repository: str, file: str, revision: str | None, offline: bool) -> Path:
    if path := _fetch(repository, file, revision, offline):
        return path
    raise SettingsError(f"Can't download {file} of the embedder {repository!r}: there is no such file. {_ADVICE}")


def _fetch(repository: str, file: str, revision: str | None, offline: bool) -> Path | None:
    """None if the repository has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # The cache comes first, so that only the first use touches the network.
        if (cached := try_to_load_from_cache(repository, file, revision=revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        if not offline:
            return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # Its HTTP errors differ between versions and share no base.
        if any(getattr(getattr(e, "response", None), "status_code", 0) == 404 for e in (error, error.__cause__)):
            return None
        reason = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"Can't download {file} of the embedder {repository!r}: {reason} Check the name and the network. {_ADVICE}"
        ) from error
    raise SettingsError(
        f"{file} of the embedder {repository!r} isn't downloaded, and BIOMEM_OFFLINE forbids that. {_ADVICE}"
    )
