"""Draw evidence against budget for each system, from the rows that `benchmarks.evidence --json` wrote."""

from __future__ import annotations

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

BUDGETS = (250, 500, 1000, 2000, 4000, 8000)
# A system looks the same in every chart, and its marker tells it apart without colour.
STYLES = {
    "biomem": {"color": "#0072b2", "marker": "o", "linewidth": 2.5},
    "agent": {"color": "#56b4e9", "marker": "x", "linestyle": "--"},
    "hybrid": {"color": "#d55e00", "marker": "s"},
    "chroma": {"color": "#009e73", "marker": "^"},
    "recent": {"color": "#777777", "marker": "v"},
}


def draw(rows: Iterable[dict[str, Any]]) -> Figure:
    """A panel for each data set and embedder. Of two rows for the same point, the later one counts."""
    panels: dict[tuple[str, str], dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        panels[row["data"], row.get("embedder", "")][row["system"]][row["budget"]] = row["evidence"]
    if not panels:
        raise ValueError("there are no rows")
    several_embedders = len({embedder for _, embedder in panels}) > 1
    columns = min(3, len(panels))
    lines = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.4 * columns, 3.6 * lines), layout="constrained")
    for place, ((data, embedder), systems) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(lines, columns, place)
        for system, points in systems.items():
            axes.plot(*zip(*sorted(points.items()), strict=True), label=system, markersize=5, **STYLES.get(system, {}))
        title = f"{data} ({Path(embedder).name})" if several_embedders else data
        axes.set(title=title, xscale="log", ylim=(0, 102), xlabel="Budget, tokens", ylabel="Evidence in the prompt, %")
        axes.set_xticks(BUDGETS, [f"{budget:,}" for budget in BUDGETS])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.plot", description=__doc__)
    parser.add_argument("rows", type=Path, nargs="+", help="files of JSON lines")
    parser.add_argument("--out", type=Path, default=Path("evidence.png"), help="a .png, .svg or .pdf file")
    args = parser.parse_args(argv)
    try:
        lines = [line for path in args.rows for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
        draw(map(json.loads, lines)).savefig(args.out, dpi=130)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"can't draw these rows ({type(error).__name__}: {error}). Make them with evidence's --json.")
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
