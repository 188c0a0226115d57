"""What a sample shows of its own origin, which decides whether q q̄ → ZZ weights suit it."""

import re

import awkward as ak
import numpy as np

from coffea_pol.inputs.nanoaod import POLARISED_BRANCH, VERSION_BRANCH
from coffea_pol.inputs.source import Source

# Our own unpolarised simulation has this branch.
QQZZ_BRANCH = "CoffeaPol_qqZZ"
_GLUON = 21
# Higher orders give q q̄ → ZZ a few per cent of gluon pairs, so a handful of events shows nothing.
_FEWEST_GLUON_PAIRS = 5
# Filesets also use the key `process` for plain names, and these do not contradict q q̄ → ZZ.
_PLAIN_NAME = re.compile(r"(qq(bar)?(to)?)?zz((to)?(4l|llll|4e|4mu|2e2mu))?|signal|diboson|vv")


def is_our_simulation(source: Source) -> bool:
    """Tell whether `coffea-pol simulate zz` made the events."""
    branches = source.branches
    return QQZZ_BRANCH in branches or (VERSION_BRANCH in branches and "BornPol_LL" in branches)


def is_leading_order(source: Source) -> bool:
    """Tell whether the events are of our own simulation, without the shower's recoil."""
    if not is_our_simulation(source) or "GenPart_pt" not in source.branches:
        return False
    # Its record has the two partons, and then the two bosons.
    first_four = ak.pad_none(source.branches.head("GenPart_pt"), 4, clip=True)
    bosons = ak.to_numpy(ak.fill_none(first_four, np.nan))[:, 2:]
    return bool(np.allclose(bosons, bosons[:, ::-1], rtol=1e-4))


def states_quark_pair(source: Source) -> bool:
    """Tell whether the file or its dataset says that it is q q̄ → ZZ."""
    return QQZZ_BRANCH in source.branches or source.metadata.get("process") == "qqZZ"


def other_process(source: Source) -> str | None:
    """Give the process that the sample's dataset names, if that is not q q̄ → ZZ."""
    process = source.metadata.get("process")
    if process is None or _PLAIN_NAME.fullmatch(re.sub(r"[\W_]", "", str(process).lower())):
        return None
    return str(process)


def contradiction(source: Source) -> str | None:
    """Say how the sample shows that it is not unpolarised q q̄ → ZZ, and what to do about it."""
    branches = source.branches
    if process := other_process(source):
        return f"its dataset says that its process is {process}. If it is q q̄ → ZZ, name that qqZZ."
    cure = "Leave out process, or use it as a background."
    if POLARISED_BRANCH in branches:
        return f"its LHE header says that it is already polarised. {cure}"
    if is_our_simulation(source) and QQZZ_BRANCH not in branches:
        return f"it was simulated with --state, so it is already polarised. {cure}"
    if (partons := source.partons_of_first_events()) is not None:
        gluon_pairs = int((partons == _GLUON).all(axis=1).sum())
        if gluon_pairs >= _FEWEST_GLUON_PAIRS and gluon_pairs > len(partons) / 2:
            return f"{gluon_pairs} of its first {len(partons)} events come from two gluons. {cure}"
    return None
