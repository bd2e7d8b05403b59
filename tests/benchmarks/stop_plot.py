"""Draws the time to stop in each phase."""

import math
from pathlib import Path
from typing import NamedTuple

from matplotlib import pyplot, ticker
from phases import PATIENCE


class Row(NamedTuple):
    """The times are in seconds. All except `worst` are medians."""

    phase: str
    ours: float
    worst: float
    floor: float
    marian: float = 0
    marians_end: str = ""  # "exits", "crashes" or "killed", if it was run.


def plot(rows_by_model: dict[str, list[Row]], file: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = pyplot.subplots(
        1,
        len(rows_by_model),
        figsize=(9, 4.8),
        sharex=True,
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for panel, (model, rows) in zip(panels[0], rows_by_model.items(), strict=True):
        places = range(len(rows))
        panel.scatter(
            [row.floor for row in rows],
            places,
            120,
            "#555555",
            "|",
            label="Floor",
        )
        panel.scatter([row.ours for row in rows], places, 36, "#0072b2", "o", label="Fermata")
        for end, marker, label in [
            ("exits", "s", "Marian"),
            ("crashes", "x", "Marian crashes"),
            ("killed", ">", f"Marian is killed after {PATIENCE:.0f} s"),
        ]:
            # A run that ends without a save is drawn at the edge.
            times = [row.marian if end == "exits" else PATIENCE for row in rows]
            seconds = [
                t if row.marians_end == end else math.nan
                for t, row in zip(times, rows, strict=True)
            ]
            panel.scatter(seconds, places, 36, "#d55e00", marker, label=label)
        panel.set(title=model, xscale="log", xlabel="Seconds from SIGTERM to exit")
        panel.set(
            yticks=places, yticklabels=[row.phase for row in rows], ylim=(len(rows) - 0.5, -0.5)
        )
        panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        panel.grid(color="#e5e5e5")
        panel.set_axisbelow(True)
    panels[0][-1].legend(loc="upper right", fontsize=8)
    figure.savefig(file, metadata={"Date": None, "Creator": None})
