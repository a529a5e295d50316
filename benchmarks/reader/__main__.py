"""Train the reader's heads on `sentences/`, and write their weights. Each is a logistic regression."""

from __future__ import annotations

import argparse
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from benchmarks._command import absolute, table
from benchmarks.reader.examples import Example, varied, written
from biomem.attention._modes import PROTOTYPES
from biomem.reading import _features as features
from biomem.reading._heads import WEIGHTS
from biomem.store import _onnx
from biomem.store._model_files import DEFAULT_MODEL

SENTENCE_HEADS = ("kind", "type", "aspect", "area", "intent", "scope", "mode", "forget")
# How many sentences these heads' labels have says nothing of how common each is.
BALANCED = ("type", "area")
# Inverse penalties: for MiniLM's standardised states, where it is divided by their number, and for the words.
STATES_C, WORDS_C = 15.0, 30.0
# Missing one of these costs more than taking another sentence for it, so its odds are multiplied by this.
COSTS = {"need": 2.0, "change": 2.0, "identity": 1.5, "rule": 1.2, "standing": 1.2}
FOLDS = 5


@dataclass
class Rows:
    """One head's training rows."""

    states: np.ndarray
    words: sparse.csr_matrix
    labels: np.ndarray
    families: np.ndarray
    varied: np.ndarray
    balanced: bool = False

    @classmethod
    def of(cls, rows: Sequence[tuple[np.ndarray, list[int], str, Example]]) -> Rows:
        states, hashes, labels, examples = zip(*rows, strict=True)
        values = np.concatenate([np.full(len(own), len(own) ** -0.5) for own in hashes])
        starts = np.cumsum([0, *map(len, hashes)])
        words = sparse.csr_matrix((values, np.concatenate(hashes), starts), (len(rows), features.BUCKETS))
        families, is_varied = zip(*((e.family, e.varied) for e in examples), strict=True)
        return cls(np.stack(states), words, np.array(labels), np.array(families), np.array(is_varied))


def rows_of(examples: Sequence[Example]) -> dict[str, Rows]:
    rows: dict[str, list[Any]] = {name: [] for name in (*SENTENCE_HEADS, "role", "predicate")}
    encode = _onnx.load(DEFAULT_MODEL, offline=False).states
    for start in range(0, len(examples), 512):
        batch = examples[start : start + 512]
        for example, seen in zip(batch, features.seen([e.text for e in batch], encode), strict=True):
            for name in example.labels.keys() & SENTENCE_HEADS:
                rows[name].append((seen.summary, seen.hashes, example.labels[name], example))
            if "facts" not in example.labels:
                continue
            roles = ["none"] * len(seen.words)
            for span in example.spans:
                inside = [i for i, (first, _) in enumerate(seen.places) if span.start <= first < span.end]
                roles[inside[0] : inside[-1] + 1] = [span.role] * len(inside)
                if span.predicate:
                    own = range(inside[0], inside[-1] + 1)
                    rows["predicate"].append((seen.span_states(own), seen.span_hashes(own), span.predicate, example))
            rows["role"] += [(seen.word_states[i].copy(), seen.word_hashes(i), r, example) for i, r in enumerate(roles)]
    return {name: replace(Rows.of(own), balanced=name in BALANCED) for name, own in rows.items()}


def _regression(inputs: Any, labels: np.ndarray, c: float, *, balanced: bool) -> tuple[np.ndarray, np.ndarray]:
    model = LogisticRegression(
        C=c, class_weight="balanced" if balanced else None, max_iter=300, tol=1e-3 if c < 1 else 1e-4
    ).fit(inputs, labels)
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:
        weights, bias = np.hstack((-weights, weights)) / 2, np.hstack((-bias, bias)) / 2
    return weights, bias


def fitted(rows: Rows, keep: np.ndarray) -> dict[str, np.ndarray]:
    states, labels = rows.states[keep], rows.labels[keep]
    mean, spread = states.mean(axis=0), states.std(axis=0) + 0.02
    weights, bias = _regression((states - mean) / spread, labels, STATES_C / states.shape[1], balanced=rows.balanced)
    weights = (weights / spread[:, None]).astype(np.float16)
    by_words, words_bias = _regression(rows.words[keep], labels, WORDS_C, balanced=rows.balanced)
    return {
        "labels": np.unique(labels),
        "states": weights,
        "states_bias": (bias - mean @ weights.astype(np.float32)).astype(np.float32),
        "words": np.round(by_words / features.WORD_STEP).clip(-127, 127).astype(np.int8),
        "words_bias": words_bias.astype(np.float32),
    }


def validated(rows: Rows, folds: int) -> list[str]:
    """Accuracy on the sentences as they were written, with MiniLM and by words alone."""
    right = []
    for fold in range(folds):
        head, held = fitted(rows, rows.families % FOLDS != fold), (rows.families % FOLDS == fold) & ~rows.varied
        words = rows.words[held] @ head["words"] * features.WORD_STEP + head["words_bias"]
        both = features.blended(rows.states[held] @ head["states"] + head["states_bias"], words)
        right.append([head["labels"][logits.argmax(axis=1)] == rows.labels[held] for logits in (both, words)])
    return [f"{np.concatenate(each).mean():.1%}" for each in zip(*right, strict=True)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reader", description=__doc__)
    parser.add_argument("--write", type=absolute, default=Path(features.__file__).with_name(WEIGHTS), metavar="FILE")
    parser.add_argument("--validate", type=int, choices=range(1, FOLDS + 1), help="only score this many of five folds")
    args = parser.parse_args(argv)
    examples = written()
    heads = rows_of([*examples, *varied(examples)])
    if args.validate:
        scores = ([name, len(set(rows.labels)), *validated(rows, args.validate)] for name, rows in heads.items())
        print(table(["Head", "Labels", "Right, with MiniLM", "By words alone"], scores))
        return
    arrays = {
        f"{name}.{part}": a for name, rows in heads.items() for part, a in fitted(rows, rows.families >= 0).items()
    }
    for bias in ("kind.states_bias", "kind.words_bias"):
        arrays[bias] += np.log([COSTS.get(label, 1.0) for label in arrays["kind.labels"]]) / features.blended(
            *np.ones((2, 1), np.float32)
        )
    arrays["mode.prototypes"] = _onnx.load(DEFAULT_MODEL, offline=False)(PROTOTYPES).astype(np.float16)
    version = hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()[:6]
    np.savez_compressed(args.write, version=np.array(version), **arrays)
    print(f"Trained on {len(examples):,} sentences. {args.write.name} has {args.write.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
