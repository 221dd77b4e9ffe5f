"""The charts of docs/benchmarks.md. They have no background, and suit light and dark pages."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.pages import figures

OURS, PEER, INK = "#2f86d6", "#d9730d", "#7d858f"
"""Each has a contrast of at least 3 to 1 with both white and near-black."""
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    "axes.axisbelow": True,
    "font.size": 11,
    "grid.alpha": 0.25,
    "grid.color": INK,
    "legend.frameon": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "svg.fonttype": "none",
    # So that the same data gives the same file.
    "svg.hashsalt": "annealed",
}
WIDTH_INCHES = 8
ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "borderaxespad": 0}
"""Where a legend goes."""


def loss_against_time(axes: Axes) -> None:
    for contender, ratios in figures.business_ratios().iterrows():
        if contender in figures.SHORT_NAMES:
            colour = PEER if contender in figures.PEERS else OURS
            point = ratios["cpu_s"], ratios["log_loss"]
            axes.scatter(*point, s=70, color=colour)
            name = figures.SHORT_NAMES[contender]
            axes.annotate(name, point, (8, -4), textcoords="offset points", color=colour)
    axes.set_xscale("log")
    axes.set_xticks(ticks := (0.01, 0.03, 0.1, 0.3, 1, 3, 10), [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel="training time, as a ratio to CatBoost's", ylabel="log loss, as a ratio")
    axes.set_title("Lower left is better. Blue is annealed.", loc="left", fontsize=11)
    axes.margins(y=0.1)
    axes.grid()


def loss_by_table(axes: Axes) -> None:
    losses = figures.business("log_loss")
    changes = 100 * (losses.div(losses["catboost"], axis=0) - 1)
    changes = changes.sort_values("default", ascending=False)
    axes.axvline(0, color=INK, linewidth=1)
    axes.scatter(changes["autogluon"], changes.index, color=PEER, marker="x", label="AutoGluon")
    axes.scatter(changes["default"], changes.index, color=OURS, label="annealed, only a target")
    axes.set_xlabel("log loss against CatBoost's, % (left is better)")
    axes.margins(y=0.03)
    axes.legend(**ABOVE)
    axes.grid()


def serving_rates(axes: Axes) -> None:
    pairs = figures.serving("business-serving").query("rows == 1 and connections > 1")
    places = np.arange(len(pairs))
    sides = {"annealed": ("", OURS, -0.2), "CatBoost behind FastAPI": ("_peer", PEER, 0.2)}
    for name, (suffix, colour, offset) in sides.items():
        rates = pairs[f"requests_per_s{suffix}"]
        bars = axes.barh(places + offset, rates, 0.38, color=colour, label=name)
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    axes.set_yticks(places, pairs["work"])
    axes.set(xlabel="one-row requests a second, on one core", xticks=[])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.legend(**ABOVE)


def annealing_gains(axes: Axes) -> None:
    gains = figures.annealing_gains().sort_values()
    bars = axes.barh(gains.index, gains, color=np.where(gains > 0, OURS, PEER))
    axes.bar_label(bars, fmt="{:+.2f}", padding=4)
    axes.axvline(0, color=INK, linewidth=1)
    axes.set(xlabel="points of test error that annealing saves", xticks=[])
    axes.margins(x=0.15, y=0.02)


CHARTS = {
    loss_against_time: ("business-tables", 3.6),
    loss_by_table: ("business-tables", 5.4),
    serving_rates: ("business-serving", 2.6),
    annealing_gains: ("annealing-ablation", 4),
}
"""Each with the data file that it needs, and its height in inches."""


def draw_all(folder: Path) -> None:
    with rc_context(STYLE):
        for draw, (source, height) in CHARTS.items():
            if source not in figures.recorded():
                continue
            figure = Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
            draw(figure.subplots())
            path = folder / f"{draw.__name__.replace('_', '-')}.svg"
            figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
