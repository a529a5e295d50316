"""Write the table of word vectors that finds related words: the default model's vector of each word that it knows."""

from __future__ import annotations

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from benchmarks._command import absolute
from benchmarks.systems import count_tokens
from biomem.store import _onnx
from biomem.store._arrays import normalised, starts_of
from biomem.store._model_files import DEFAULT_MODEL, locate
from biomem.text._terms import terms_of

DIMENSIONS = 128
FORMS = 2
# People's names are all alike to the model, and one person must not stand for another.
NAME_COSINE, SURELY_NAME = 0.35, 0.5
NAMES = (("john", "david", "peter", "james"), ("mary", "sarah", "anna", "emily"), ("jones", "harris", "wilson"))


def table(words: Sequence[str]) -> dict[str, np.ndarray]:
    """Each term's hash, in order, and its vector: the mean of its commonest forms. `words` has the commonest first."""
    forms = defaultdict(list)
    for word in words:
        if re.fullmatch("[a-z]{3,}", word) and (terms := terms_of(word)):
            forms[terms[0]].append(word)
    hashes = sorted(forms)
    spelt = [forms[term][:FORMS] for term in hashes]
    each = normalised(_onnx.load(DEFAULT_MODEL, offline=False)([word for own in spelt for word in own]))
    vectors = normalised(np.add.reduceat(each, starts_of(np.array([*map(len, spelt)]))))
    # All single words share one direction, which would make every pair look related.
    vectors = normalised(vectors - vectors.mean(axis=0))
    vectors = normalised(vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:DIMENSIONS].T)
    names = normalised(np.array([sum(vectors[hashes.index(terms_of(name)[0])] for name in own) for own in NAMES]))
    # A word such as "sister" is near the names too, but is common enough in lower case to be one token.
    kept = ((vectors @ names.T).max(axis=1) < NAME_COSINE) | [count_tokens(f" {own[0]}") == 1 for own in spelt]
    kept &= (vectors @ names.T).max(axis=1) < SURELY_NAME
    return {"hashes": np.array(hashes, np.uint32)[kept], "vectors": np.round(vectors[kept] * 127).astype(np.int8)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.word_vectors", description=__doc__)
    parser.add_argument("file", type=absolute, help="where to write it, such as biomimetic/recall/words.npz")
    file = parser.parse_args(argv).file
    vocabulary = json.loads(locate(DEFAULT_MODEL, offline=False)[0].read_bytes())["model"]["vocab"]
    np.savez_compressed(file, **table(sorted(vocabulary, key=vocabulary.get)))


if __name__ == "__main__":
    main()
