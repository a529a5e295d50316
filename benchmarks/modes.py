"""Score mode detection on requests that it wasn't trained on: `python -m benchmarks.modes`. They are model-written."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from benchmarks._command import table
from biomem import Memory, Mode, Settings
from biomem.attention import ModeDetector
from biomem.store._model_files import DEFAULT_MODEL
from biomem.store._onnx import load


def main() -> None:
    lines = (Path(__file__).parent / "cases" / "modes.jsonl").read_text("utf-8").splitlines()
    cases = {case["text"]: Mode(case["label"].upper()) for case in map(json.loads, lines)}
    embed, detector = load(DEFAULT_MODEL, offline=False), ModeDetector()
    with tempfile.TemporaryDirectory() as folder, Memory(folder, settings=Settings(database_url=None)) as memory:
        ways = {
            "In a Memory": lambda text: memory.context(text).mode,
            "ModeDetector, with a vector": lambda text: detector.detect(text, embed([text])[0]).mode,
            "ModeDetector, by words alone": lambda text: detector.detect(text).mode,
        }
        rows = [(name, sum(way(text) is mode for text, mode in cases.items())) for name, way in ways.items()]
    print(table(["Detector", f"Right, of {len(cases)}"], rows))


if __name__ == "__main__":
    main()
