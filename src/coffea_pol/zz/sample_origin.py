"""What a sample shows of its own origin, which decides whose weights suit it."""

import re
from collections.abc import Sequence

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.nanoaod import POLARISED_BRANCH, VERSION_BRANCH
from coffea_pol.inputs.source import Source
from coffea_pol.zz.constants import (
    GLUON_CONTINUUM,
    GLUON_FUSION,
    GLUON_PROCESSES,
    PROCESSES,
    QUARK_PAIR,
    STATES,
)

DESCRIPTIONS = {
    QUARK_PAIR: "q q̄ → ZZ",
    GLUON_FUSION: "gg → ZZ with the Higgs boson",
    GLUON_CONTINUUM: "gg → ZZ without the Higgs boson",
}
# Our own unpolarised simulation has the branch of its process.
MARKS = {process: f"CoffeaPol_{process}" for process in PROCESSES}
# And a polarised one that of its state.
STATE_MARKS = {state: f"CoffeaPol_{state}" for state in STATES}
# How a dataset's metadata state each process. Filesets give the plain name `ggZZ` to samples with
# and without the Higgs boson alike, so there it states neither.
IN_METADATA = {
    QUARK_PAIR: QUARK_PAIR,
    GLUON_FUSION: "ggZZ_with_higgs",
    GLUON_CONTINUUM: GLUON_CONTINUUM,
}
# Filesets also use the key `process` for plain names. The first pattern that fits one, in lower
# case and without punctuation, gives the processes that it does not contradict.
_DECAY = r"((to)?(4l|llll|4e|4mu|2e2mu))?"
_PLAIN_NAMES = {
    rf"zz{_DECAY}|signal|diboson|vv": PROCESSES,
    rf"qq(bar)?(to)?zz{_DECAY}": (QUARK_PAIR,),
    r"(gg|gluglu).*higgs.*contin.*|ggzzwithhiggs": (GLUON_FUSION,),
    r"(gg|gluglu).*contin.*": (GLUON_CONTINUUM,),
    r"(gg|gluglu)(to)?(zz|4l|llll|4e|4mu|2e2mu).*": GLUON_PROCESSES,
}
_GLUON = 21
_QUARKS = range(1, 7)
# Higher orders give each process some of the other's partons, so a handful of events shows nothing.
_FEWEST_PAIRS = 5
# These give ⟨cos² θ*⟩ to 0.007. The leeway allows for cuts on the leptons, and for another frame.
_FEWEST_DECAYS = 1000
_ANGULAR_LEEWAY = 0.085


def marked_process(source: Source) -> str | None:
    """Give the process of a file of our own unpolarised simulation."""
    return next((process for process, mark in MARKS.items() if mark in source.branches), None)


def is_our_simulation(source: Source) -> bool:
    """Tell whether `coffea-pol simulate zz` made the events."""
    if marked_process(source):
        return True
    return VERSION_BRANCH in source.branches and "BornPol_LL" in source.branches


def is_leading_order(source: Source) -> bool:
    """Tell whether the events are of our own simulation, without the shower's recoil."""
    if not is_our_simulation(source) or "GenPart_pt" not in source.branches:
        return False
    # Its record has the two partons, and then the two bosons.
    first_four = ak.pad_none(source.branches.head("GenPart_pt"), 4, clip=True)
    bosons = ak.to_numpy(ak.fill_none(first_four, np.nan))[:, 2:]
    return bool(np.allclose(bosons, bosons[:, ::-1], rtol=1e-4))


def stated_by_name(name: object) -> str | None:
    """Give the process that the key `process` of a dataset's metadata states, if it states one."""
    return next((process for process, spelling in IN_METADATA.items() if name == spelling), None)


def allowed_by_name(name: object) -> tuple[str, ...]:
    """List the processes that the key `process` of a dataset's metadata does not contradict."""
    if name is None:
        return PROCESSES
    plain = re.sub(r"[\W_]", "", str(name).lower())
    fitting = (allowed for pattern, allowed in _PLAIN_NAMES.items() if re.fullmatch(pattern, plain))
    return next(fitting, ())


def stated_process(source: Source) -> str | None:
    """Give the process that the sample's dataset states, or else its file."""
    name = source.metadata.get("process")
    if process := stated_by_name(name):
        return process
    marked = marked_process(source)
    return marked if marked in allowed_by_name(name) else None


def why_unknown(source: Source) -> str:
    """Say why a sample that states no process has no weights, and how to state one."""
    name = source.metadata.get("process")
    allowed = allowed_by_name(name)
    if not allowed:
        return f"it is valid for q q̄ → ZZ and gg → ZZ only, and this dataset's process is {name}."
    if QUARK_PAIR not in allowed:
        return (
            f"this dataset's process, {name}, is taken as a plain name, and the weights of gg → ZZ "
            "depend on whether the Higgs boson was simulated. To get them, give the dataset the "
            f"process {IN_METADATA[GLUON_FUSION]} or {IN_METADATA[GLUON_CONTINUUM]}."
        )
    return (
        "it depends on the process, which four leptons do not reveal. If this sample is "
        "unpolarised q q̄ → ZZ, pass --process qqZZ or set its process. For gg → ZZ that is "
        f"{GLUON_CONTINUUM} without the Higgs boson, and with it {GLUON_FUSION} "
        f"({IN_METADATA[GLUON_FUSION]} in a dataset's metadata)."
    )


def contradiction(source: Source, process: str) -> str | None:
    """Say how the sample shows that it is not this process, unpolarised, and what to do."""
    name = source.metadata.get("process")
    if process not in allowed_by_name(name):
        return (
            f"its dataset says that its process is {name}. If it is {DESCRIPTIONS[process]}, name "
            f"that {IN_METADATA[process]}. Otherwise set its process to what it is."
        )
    cure = "It takes no weights, so give it no process."
    if POLARISED_BRANCH in source.branches:
        return f"its LHE header says that it is already polarised. {cure}"
    marked = marked_process(source)
    if is_our_simulation(source) and not marked:
        return f"it was simulated with --state, so it is already polarised. {cure}"
    if marked and marked != process:
        return f"it was simulated as {DESCRIPTIONS[marked]}. Set its process to {marked}."
    return _contradiction_by_partons(source, process)


def contradiction_of_states(
    source: Source, states: Sequence[str], process: str | None, cosines: Sequence[Array]
) -> str | None:
    """Say how a sample shows that it does not hold just these states.

    `cosines` are the generator's cos θ* of both bosons, with NaN where an event has none.
    """
    if marked_process(source):
        return "it was simulated unpolarised."
    for state, mark in STATE_MARKS.items():
        if mark in source.branches and list(states) != [state]:
            return f"it was simulated as {state}. List it under that state alone."
    if process and (cause := _contradiction_by_partons(source, process)):
        return cause
    squares = np.square(cosines).mean(axis=0)
    squares = squares[np.isfinite(squares)]
    if len(squares) < _FEWEST_DECAYS or not set(states) <= set(STATES):
        return None
    # ⟨cos² θ*⟩ is 1/5 for a longitudinal boson and 2/5 for a transverse one.
    expected = [0.4 - 0.1 * state.count("L") for state in states]
    if min(expected) - _ANGULAR_LEEWAY < squares.mean() < max(expected) + _ANGULAR_LEEWAY:
        return None
    return (
        f"its mean cos² θ* is {squares.mean():.2f}, where LL has 0.2, the mixed states 0.3 and "
        "TT 0.4. Check which sample is which."
    )


def _contradiction_by_partons(source: Source, process: str) -> str | None:
    """Say if most of the first events come from the partons of another process."""
    partons = source.partons_of_first_events()
    if partons is None:
        return None
    if process == QUARK_PAIR:
        is_foreign = partons == _GLUON
        kind = "gluons"
        cure = (
            f"Set its process to {GLUON_FUSION} if it has the Higgs boson, or to {GLUON_CONTINUUM} "
            "if not; or use it as a background."
        )
    else:
        is_foreign = np.isin(np.abs(partons), _QUARKS)
        kind = "quarks"
        cure = f"Set its process to {QUARK_PAIR}."
    pairs = int(is_foreign.all(axis=1).sum())
    if pairs >= _FEWEST_PAIRS and pairs > len(partons) / 2:
        return f"{pairs} of its first {len(partons)} events come from two {kind}. {cure}"
    return None
