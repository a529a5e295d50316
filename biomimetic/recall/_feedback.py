"""How a user's verdicts move a ranking: each record by itself, and all of them through the user's own weights."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from biomem.knowledge._verdicts import fingerprints, verdict_at, verdict_rows
from biomem.recall import _model
from biomem.recall._model import Signals
from biomem.store._arrays import Array
from biomem.store._index import MemoryIndex
from biomem.store._ledger import Space
from biomem.store._per_index import PerIndex

# In logits. They hold for every question, so larger ones crowd out other records: see `benchmarks.feedback`.
USEFUL, WRONG, MOST_BY_WEIGHTS = 0.25, -0.5, 1.0
# A step is no longer than RATE, and the newest STEPS add up to no more than LONGEST, in logits for each spread.
RATE, LONGEST, STEPS = 0.02, 0.5, 200
# A signal that hardly varies would otherwise count for much.
_LEAST_SPREAD = 0.1
# A gradient of this length or more makes a whole step.
_CLIP = 10.0
_KNOWN = PerIndex(lambda _: dict[Space, tuple[object, "Leaning"]]())


@dataclass(frozen=True, eq=False)
class Leaning:
    """One user's shift of each row of one index, and their offset to each signal's weight there.

    A new one is made whenever either could change, so it serves as part of a cache's key.
    """

    shifts: dict[int, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)

    def apply(self, rows: Array, signals: Signals) -> Array | float:
        """What to add to the candidates' logits. Its two parts join `signals`, to be explained."""
        if not self.shifts:
            return 0.0
        names, values = _standardised(signals)
        by_weights = np.array([self.weights.get(name, 0.0) for name in names]) @ values
        signals["feedback"] = np.array([self.shifts.get(row, 0.0) for row in rows.tolist()])
        signals["feedback_weights"] = by_weights.clip(-MOST_BY_WEIGHTS, MOST_BY_WEIGHTS)
        moved: Array = signals["feedback"] + signals["feedback_weights"]
        return moved


def leaning(own: MemoryIndex, index: MemoryIndex) -> Leaning:
    """What the verdicts in `own` say of `index`, which is that one or a library's. Hold both locks."""
    known, stamp = _KNOWN.of(own), (own.version, index.token, index.version)
    if index.space not in known or known[index.space][0] != stamp:
        known[index.space] = stamp, _gathered(own, index)
    return known[index.space][1]


def _gathered(own: MemoryIndex, index: MemoryIndex) -> Leaning:
    library = "" if index is own else index.space.name
    given = [verdict for row in verdict_rows(own) if (verdict := verdict_at(own, row)).library == library]
    rows = [row for row in index.rows_with(verdict.record for verdict in given) if index.rows.live[row]]
    judged = dict(zip(fingerprints(index, rows), rows, strict=True))
    holding = {judged[verdict.fingerprint]: verdict for verdict in given if verdict.fingerprint in judged}
    total = defaultdict[str, float](float)
    for step in [verdict.step for verdict in holding.values() if verdict.step][-STEPS:]:
        for name in step.keys() & _model.fitted()["message"].keys():
            total[name] += RATE * step[name] if isinstance(step[name], float) and abs(step[name]) <= 1 else 0
    scale = LONGEST / max(LONGEST, float(np.linalg.norm(sorted(total.values()))))
    shifts = {row: USEFUL if verdict.useful else WRONG for row, verdict in holding.items()}
    return Leaning(shifts, {name: scale * weight for name, weight in total.items()})


def step_for(signals: Signals, chance: Array, judged: Array, *, useful: bool) -> dict[str, float]:
    """The gradient of the log-chance that the `judged` candidate is the one needed, or isn't. At most 1 long."""
    if not signals or not judged.any() or not (others := chance * ~judged).any():
        return {}
    (names, values), share = _standardised(signals), chance[judged].sum() / chance.sum()
    apart = values[:, judged.argmax()] - values @ others / others.sum()
    gradient = (1 - share if useful else -share) * apart
    step = gradient / max(_CLIP, float(np.linalg.norm(gradient)))
    return {name: value for name, value in zip(names, step.round(3).tolist(), strict=True) if value}


def _standardised(signals: Signals) -> tuple[list[str], Array]:
    """The ranker's signals, each in its own spreads from its mean among the candidates."""
    names = list(_model.fitted()["message"])
    values = np.array([signals[name] for name in names], np.float64)
    return names, (values - values.mean(1, keepdims=True)) / np.maximum(values.std(1, keepdims=True), _LEAST_SPREAD)
