"""Events per second from four-vectors to r_LL or to a pairing, on one core, by each method.

    python benchmarks/models.py [zz | ttbar] [--repeats 5]

The papers' networks have the paper's size. Their weights are random, which costs the same time.
Needs the extra `train`.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pol import ttbar, zz
from coffea_pol.inference.card import CARD_KEY, Card
from coffea_pol.learning.export import network_graph
from coffea_pol.physics.kinematics import with_recoil
from coffea_pol.studies.ttbar_paper.networks import paper_network
from coffea_pol.studies.zz_paper.networks import RatioNetwork
from coffea_pol.ttbar.methods import METHODS
from coffea_pol.ttbar.scores import RAW
from coffea_pol.ttbar.simulation.generator import FINAL_STATE, generate
from coffea_pol.ttbar.training.parton_table import in_acceptance
from coffea_pol.workflows.train import read_recipe
from coffea_pol.zz.observables import COMPONENTS, FRAME
from coffea_pol.zz.simulation.generator import Generator

NETWORKS = ("zz_ffnn", "zz_autoencoder", "zz_particlenet", "zz_particlenet_nlo")
PAIRING_NETWORKS = ("ttbar_dnn", "ttbar_lbn", "ttbar_attention", "ttbar_lstm")
# The slow methods get whole blocks of the model runner, so that they pay for no padding.
FEW, MANY = 4 * 4096, 200_000


def untrained(name, folder):
    recipe = read_recipe(name, "paper")
    network, outputs = (
        (RatioNetwork(recipe), ["LL"])
        if recipe.task == "zz"
        else (paper_network(recipe), ["logit", *RAW])
    )
    frame = {"zz": FRAME, "ttbar": ttbar.scores.TASK.frame}[recipe.task]
    card = Card(
        task=recipe.task,
        name=name,
        inputs=network.inputs,
        outputs=outputs,
        frame=frame,
        valid_range={},
    )
    graph = network_graph(network, card)
    graph.metadata_props.add(key=CARD_KEY, value=card.model_dump_json())
    (folder / name).write_bytes(graph.SerializeToString())
    return folder / name


def records(p, **more):
    return ak.zip({name: p[..., axis] for axis, name in enumerate(COMPONENTS)} | more)


def zz_methods(folder):
    """With a recoil like a shower's, since the amplitudes are far quicker without one."""
    rng = np.random.default_rng(0)
    many = records(with_recoil(Generator(13e3, rng).generate(MANY).leptons, 25, rng))
    methods = {name: (zz.predict, [many], name) for name in ("default", "lo")}
    methods["zz.label, nlo"] = zz.label, [many[:FEW]], "nlo"
    return methods | {
        name: (zz.predict, [many[:FEW]], untrained(name, folder)) for name in NETWORKS
    }


def ttbar_methods(folder):
    p = generate(MANY, 14e3, np.random.default_rng(0))[:, FINAL_STATE]
    p = p[in_acceptance(p)]
    leptons = records(p[:, 2:4], pdgId=np.tile([-11, 13], (len(p), 1)))
    many = ttbar.smear(records(p[:, :2]), leptons, records(p[:, 4] + p[:, 5]))
    few, fewest = ([part[:count] for part in many] for count in (FEW, 1000))
    methods = {name: (ttbar.predict, many, name) for name in ("smeared", "default", "parton")}
    methods |= {name: (ttbar.predict, few, untrained(name, folder)) for name in PAIRING_NETWORKS}
    slow = "likelihood", "matrix_element"
    return methods | {m: (ttbar.choose, fewest if m in slow else few, m) for m in METHODS}


def rate(function, arrays, choice):
    function(*arrays, choice)  # as in a job, where a chunk follows another of the same size
    start = time.perf_counter()
    function(*arrays, choice)
    return len(arrays[0]) / (time.perf_counter() - start)


def main(methods, repeats):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rounds = [{k: rate(*method) for k, method in methods.items()} for _ in range(repeats)]
    ours = next(iter(methods))
    print(f"median [min, max] of {repeats} rounds")
    for name in methods:
        ratios = [found[ours] / found[name] for found in rounds]
        print(
            f"{name:<20}{statistics.median(found[name] for found in rounds):>12,.0f} events/s   "
            f"{ours} is {statistics.median(ratios):.1f} [{min(ratios):.1f}, {max(ratios):.1f}] ×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["zz", "ttbar"], nargs="?", default="zz")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        main((zz_methods if given.task == "zz" else ttbar_methods)(Path(name)), given.repeats)
