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
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np

from coffea_pol import ttbar, wz, zz
from coffea_pol.diboson.features import COMPONENTS
from coffea_pol.diboson.simulation.generator import Generator
from coffea_pol.diboson.simulation.initial_states import QuarkPairs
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
from coffea_pol.wz.pair import WZ
from coffea_pol.zz.pair import ZZ
from coffea_pol.zz.simulation.initial_states import initial_state

NETWORKS = ("zz_ffnn", "zz_autoencoder", "zz_particlenet", "zz_particlenet_nlo")
PAIRING_NETWORKS = ("ttbar_dnn", "ttbar_lbn", "ttbar_attention", "ttbar_lstm")
# The slow methods get whole blocks of the model runner, so that they pay for no padding.
FEW = 4 * 4096
MANY = 200_000
SLOWEST_METHODS = ("likelihood", "matrix_element")


def untrained(name, folder):
    """Write one of the papers' networks with random weights, and return its path."""
    recipe = read_recipe(name, "paper")
    if recipe.task == "zz":
        network = RatioNetwork(recipe)
        outputs = ["LL"]
        frame = ZZ.frame
    else:
        network = paper_network(recipe)
        outputs = ["logit", *RAW]
        frame = ttbar.scores.TASK.frame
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


def records(momenta, **fields):
    """Turn an array of four-vectors into records, with any further fields."""
    return ak.zip({name: momenta[..., axis] for axis, name in enumerate(COMPONENTS)} | fields)


class Method(NamedTuple):
    """A call of one of the package's functions, on arrays and with a last argument."""

    function: Callable
    arrays: list
    choice: object

    @property
    def events(self):
        return len(self.arrays[0])

    def __call__(self):
        return self.function(*self.arrays, self.choice)


def zz_methods(folder, networks=NETWORKS):
    """The events have a recoil like a shower's, since the amplitudes are far quicker without."""
    rng = np.random.default_rng(0)
    hard = Generator(initial_state(), 13e3, rng).generate(MANY)
    many = records(with_recoil(hard.leptons, 25, rng))
    methods = {
        "zz.predict": Method(zz.predict, [many], "default"),
        "zz.label": Method(zz.label, [many[:FEW]], "nlo"),
    }
    for name in networks:
        methods[name] = Method(zz.predict, [many[:FEW]], untrained(name, folder))
    return methods


def wz_methods():
    """The events have the same recoil as ZZ's."""
    rng = np.random.default_rng(0)
    hard = Generator(QuarkPairs(WZ), 13e3, rng).generate(MANY)
    momenta = with_recoil(hard.leptons, 25, rng)
    charges = np.column_stack(np.broadcast_arrays(hard.charge, 1, -1))
    many = [records(momenta[:, [0, 2, 3]], charge=charges), records(momenta[:, 1])]
    return {
        "wz.predict_weights": Method(wz.predict_weights, many, "nlo"),
        "wz.predict": Method(wz.predict, many, "default"),
        "wz.label": Method(wz.label, [objects[:FEW] for objects in many], "nlo"),
    }


def ttbar_methods(folder, networks=PAIRING_NETWORKS):
    """`ttbar.predict` has the model `smeared`, which suits these events and the paper's."""
    partons = generate(MANY, 14e3, np.random.default_rng(0))[:, FINAL_STATE]
    partons = partons[in_acceptance(partons)]
    leptons = records(partons[:, 2:4], pdgId=np.tile([-11, 13], (len(partons), 1)))
    many = ttbar.smear(records(partons[:, :2]), leptons, records(partons[:, 4] + partons[:, 5]))
    few = [objects[:FEW] for objects in many]
    fewest = [objects[:1000] for objects in many]
    methods = {
        "ttbar.predict": Method(ttbar.predict, many, "smeared"),
        "ttbar.predict_tops": Method(ttbar.predict_tops, many, "default"),
        "parton": Method(ttbar.predict, many, "parton"),
    }
    for name in networks:
        methods[name] = Method(ttbar.predict, few, untrained(name, folder))
    for name in METHODS:
        methods[name] = Method(ttbar.choose, fewest if name in SLOWEST_METHODS else few, name)
    return methods


def rate(method):
    """Measure the events per second of one call."""
    method()  # as in a job, where a chunk follows another of the same size
    start = time.perf_counter()
    method()
    return method.events / (time.perf_counter() - start)


def main(methods, repeats):
    """Time the methods in turn, and print each one's rate against the first one's."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rates = {name: [] for name in methods}
    for _ in range(repeats):
        for name, method in methods.items():
            rates[name].append(rate(method))
    ours = next(iter(methods))
    print(f"median [min, max] of {repeats} rounds")
    for name in methods:
        ratios = np.divide(rates[ours], rates[name])
        print(
            f"{name:<20}{statistics.median(rates[name]):>12,.0f} events/s   "
            f"{ours} is {statistics.median(ratios):.1f} [{min(ratios):.1f}, {max(ratios):.1f}] ×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["zz", "ttbar"], nargs="?", default="zz")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    make_methods = zz_methods if options.task == "zz" else ttbar_methods
    with tempfile.TemporaryDirectory() as folder:
        main(make_methods(Path(folder)), options.repeats)
