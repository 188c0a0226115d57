"""Events per second from four-vectors to r_LL, on one core, for each way of getting it.

    python benchmarks/models.py [--repeats 5]

The paper's networks have the paper's size. Their weights are random, which costs the same time.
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

from coffea_pol import zz
from coffea_pol.core.kinematics import with_recoil
from coffea_pol.inference.card import CARD_KEY, Card
from coffea_pol.learning.export import network_graph
from coffea_pol.learning.paper_networks import PaperNetwork
from coffea_pol.learning.recipes import read_recipe
from coffea_pol.zz.generator import Generator
from coffea_pol.zz.observables import COMPONENTS, FRAME

NETWORKS = ("zz_ffnn", "zz_autoencoder", "zz_particlenet", "zz_particlenet_nlo")
# The slow methods get whole blocks of the model runner, so that they pay for no padding.
FEW, MANY = 4 * 4096, 200_000


def untrained(recipe, folder):
    network = PaperNetwork(read_recipe(recipe, "paper"))
    card = Card(
        task="zz", name=recipe, inputs=network.inputs, outputs=["LL"], frame=FRAME, valid_range={}
    )
    graph = network_graph(network, card)
    graph.metadata_props.add(key=CARD_KEY, value=card.model_dump_json())
    (folder / recipe).write_bytes(graph.SerializeToString())
    return folder / recipe


def events():
    """With a recoil like a shower's, since the amplitudes are far quicker without one."""
    rng = np.random.default_rng(0)
    p = Generator(13e3, rng).generate(MANY).leptons
    p = with_recoil(p, 25, rng)
    return ak.zip({name: p[..., axis] for axis, name in enumerate(COMPONENTS)})


def main(repeats, folder):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    many = events()
    methods = {
        **{name: (many, lambda p, name=name: zz.predict(p, name)) for name in ("default", "lo")},
        "zz.label, nlo": (many[:FEW], zz.label),
    }
    for recipe in NETWORKS:
        path = untrained(recipe, folder)
        methods[recipe] = many[:FEW], lambda p, path=path: zz.predict(p, path)

    def rate(leptons, method):
        method(leptons)  # as in a job, where a chunk follows another of the same size
        start = time.perf_counter()
        method(leptons)
        return len(leptons) / (time.perf_counter() - start)

    rounds = [{k: rate(*method) for k, method in methods.items()} for _ in range(repeats)]
    print(f"median [min, max] of {repeats} rounds")
    for name in methods:
        ratios = [found["default"] / found[name] for found in rounds]
        print(
            f"{name:<20}{statistics.median(found[name] for found in rounds):>12,.0f} events/s   "
            f"default is {statistics.median(ratios):.1f} [{min(ratios):.1f}, {max(ratios):.1f}] ×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().repeats, Path(name))
