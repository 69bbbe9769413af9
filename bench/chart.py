"""python -m bench.chart MEDIANS.json... draws docs/images/benchmarks.svg."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from stack.settings import ROOT

MEASURES = {"cpu": "CPU time", "wall": "Wall time", "memory": "Peak memory"}
Lead = tuple[str, dict[str, float]]


def leads(paths: Sequence[Path]) -> Iterator[Lead]:
    """For each race with a peer and each measure, the best peer's figure over that of ingest."""
    for path in paths:
        for suite, races in json.loads(path.read_text()).items():
            for race, (ours, *others) in races.items():
                if ours["name"] == "ingest" and (peers := [other["usage"] for other in others]):
                    ratios = {m: min(p[m] for p in peers) / ours["usage"][m] for m in MEASURES}
                    yield f"{suite}: {race}", ratios


def draw(races: Sequence[Lead]) -> Figure:
    figure = Figure(figsize=(11, 1 + 0.2 * len(races)), layout="constrained")
    panels = figure.subplots(1, len(MEASURES), sharex=True, sharey=True)
    for panel, (measure, title) in zip(panels, MEASURES.items(), strict=True):
        ratios = [lead[measure] for _, lead in races]
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
        bars = panel.barh([n for n, _ in races], [r - 1 for r in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.3g}" for ratio in ratios], padding=2, fontsize=8)
        panel.set(title=title, xscale="log", xlim=(0.3, 500), ylim=(len(races) - 0.4, -0.6))
        panel.set_xticks([0.5, 1, 2, 5, 10, 50], ["0.5", "1", "2", "5", "10", "50"])
        panel.axvline(1, color="black", linewidth=0.8)
        panel.tick_params(labelsize=8)
    figure.supxlabel("The best peer's figure over that of ingest; red is a loss")
    return figure


if __name__ == "__main__":
    with rc_context({"svg.fonttype": "none"}):
        chart = draw(list(leads([Path(name) for name in sys.argv[1:]])))
        chart.savefig(ROOT / "docs/images/benchmarks.svg", metadata={"Date": None, "Creator": None})
