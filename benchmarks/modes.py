"""Mode detection: `python -m benchmarks.modes` scores it on held-out requests, and `--fit` refits its weights.

Both sets of requests are model-written and model-labelled. Fitting reads only the training set.
"""

from __future__ import annotations

import argparse
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np

from biomem.attention import Mode, ModeDetector
from biomem.attention._mode_cues import NAMES, cues
from biomem.attention._modes import HEAD_FILE, PROTOTYPES, centroids
from biomem.store._onnx import load

MODEL = "Xenova/all-MiniLM-L6-v2"
CASES = Path(__file__).parent / "cases"
HEAD = Path(__file__).parents[1] / "biomimetic" / "attention" / HEAD_FILE
THRESHOLD = 0.7
# A unit vector's numbers are small beside a cue's 1, so one penalty would silence them.
VECTOR_SCALE = 4
INVERSE_PENALTY = 10


def training() -> tuple[list[str], list[Mode]]:
    texts, labels = [], []
    sections = re.split(r"^\[(\w+)\]$", (CASES / "modes_training.txt").read_text("utf-8"), flags=re.MULTILINE)
    for name, body in zip(sections[1::2], sections[2::2], strict=True):
        lines = body.strip().splitlines()
        texts += [line.replace("\\n", "\n") for line in lines]
        labels += [Mode(name)] * len(lines)
    return texts, labels


def fit() -> None:
    """Fit a logistic regression for each way of detecting, and print its cross-validated accuracy."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    texts, labels = training()
    truth = np.array([list(Mode).index(label) for label in labels])
    embed = load(MODEL, offline=False)
    vectors = embed(texts)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    directions, offsets = centroids(embed(PROTOTYPES))
    wording = np.array([cues(text) for text in texts], float)
    extras = {"cues": vectors[:, :0], "default": vectors, "other": vectors @ directions.T + offsets}
    heads = {}
    for name, extra in extras.items():
        features = np.hstack((wording, extra * VECTOR_SCALE))
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=2000)
        folds = StratifiedKFold(10, shuffle=True, random_state=0)
        chances = cross_val_predict(model, features, truth, cv=folds, method="predict_proba")
        guesses = np.where(chances.max(axis=1) >= THRESHOLD, chances.argmax(axis=1), list(Mode).index("CONVERSATIONAL"))
        print(f"{name}: {np.mean(guesses == truth):.1%} in 10-fold cross-validation on {len(texts)} training requests")
        model.fit(features, truth)
        for_cues, for_extra = model.coef_.T[: len(NAMES)], model.coef_.T[len(NAMES) :] * VECTOR_SCALE
        if name == "other":
            # The centroid scores sum to 0, so one gain for them all is what carries over to another embedder.
            for_extra = np.full((1, len(Mode)), np.trace(for_extra) / (len(Mode) - 1))
        heads[name] = {
            "bias": model.intercept_.round(3).tolist(),
            "cues": dict(zip(NAMES, for_cues.round(3).tolist(), strict=True)),
            "vector": for_extra.round(3).tolist(),
        }
    HEAD.write_text(json.dumps({"model": MODEL, "modes": list(Mode), "heads": heads}, separators=(",", ":")) + "\n")


def score(other: str) -> None:
    cases = [json.loads(line) for line in (CASES / "modes.jsonl").read_text("utf-8").splitlines()]
    texts, labels = [case["text"] for case in cases], [Mode(case["label"].upper()) for case in cases]
    embed = load(other, offline=False)
    ways = {
        "Default embedder": (ModeDetector(), load(MODEL, offline=False)(texts)),
        f"Prototypes, with {other}": (ModeDetector(embed=embed), embed(texts)),
        "Cues alone": (ModeDetector(), [None] * len(texts)),
    }
    totals = Counter(labels)
    print(f"{len(texts)} held-out requests, model-labelled; {len(set(texts) & set(training()[0]))} also in training\n")
    print(f"| Detector | Right | {' | '.join(Mode)} |\n|---|---|---|---|---|")
    for name, (detector, vectors) in ways.items():
        found = [detector.detect(text, vector).mode for text, vector in zip(texts, vectors, strict=True)]
        right = Counter(label for label, mode in zip(labels, found, strict=True) if label is mode)
        by_mode = " | ".join(f"{right[mode]}/{totals[mode]}" for mode in Mode)
        print(f"| {name} | {right.total() / len(texts):.1%} | {by_mode} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help=f"rewrite {HEAD_FILE} from the training requests")
    parser.add_argument("--other", default=MODEL, help="the embedder for the row that uses prototypes")
    arguments = parser.parse_args()
    if arguments.fit:
        fit()
    else:
        score(arguments.other)


if __name__ == "__main__":
    main()
