"""The README's figure: one unpolarised NLO+PS sample, split by the `default` weights.

python benchmarks/weights_figure.py DATA docs/figures/weights.png
"""

import argparse
from pathlib import Path

import numpy as np
from closure import plain, showered_zz

from coffea_pol import zz
from coffea_pol.physics.moments import Moments, even_cuts
from coffea_pol.report.figures import LEGEND, colour_numbers, grid, house_style
from coffea_pol.studies.zz_paper.reference import read_reference

STATES = ("LL", "LT+TL", "TT")
NAME, BINS = "cos_theta_star_1", 10


def draw(data, target):
    leptons, table, _ = showered_zz(data)
    direct = read_reference(data / "reference/zz_direct_simulation.json", "NLO+PS")
    ratios = plain(zz.predict(leptons))
    ratios |= {"LT+TL": ratios["LT"] + ratios["TL"], "UU": 1}
    weights = {s: np.asarray(table.weight_fb * table.match_factor) * r for s, r in ratios.items()}
    cuts = even_cuts(len(direct["UU"].edges[NAME]) - 1, BINS)
    edges = direct["UU"].edges[NAME][cuts]
    ours = Moments.of(weights, np.asarray(zz.features(leptons, [NAME])[NAME]), edges)
    theirs = {state: entry.histograms[NAME].merged(cuts) for state, entry in direct.items()}

    def shape(state):
        return ours[state].value / ours[state].value.sum()

    figure, ((top,), (bottom,)) = grid(2, 1, 4.6, sharex=True, height_ratios=[3, 2])
    top.stairs(shape("UU"), edges, baseline=None, color="black", ls=":", label="the sample")
    for number, state in enumerate(STATES):
        colour = f"C{colour_numbers(STATES)[state]}"
        top.stairs(shape(state), edges, baseline=None, color=colour, lw=1.8, label=state)
        closure = ours.ratio(state, "UU").divided_by(theirs[state].divided_by(theirs["UU"]))
        x = edges[:-1] + (0.3 + 0.2 * number) * np.diff(edges)
        bottom.errorbar(x, *closure, fmt="o", color=colour, ms=3.5, lw=1)
    top.set(ylabel="Share of the state", ylim=(0, 0.19))
    top.set_title("One unpolarised NLO+PS sample, split by the weights")
    top.legend(ncols=4, loc="upper center", **LEGEND)
    bottom.axhline(1, color="grey", lw=0.8, zorder=0)
    bottom.set(xlabel=r"$\cos\theta^*(e^+)$", ylabel="Fraction over\nPOWHEG's")
    bottom.set(xlim=(-1, 1), ylim=(0.94, 1.06))
    figure.savefig(target, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("target", type=Path)
    with house_style():
        draw(**vars(parser.parse_args()))
