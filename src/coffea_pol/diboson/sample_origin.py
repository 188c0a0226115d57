"""What a sample shows of its own origin, which decides whose weights suit it."""

import abc
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import STATES
from coffea_pol.inputs.branches import flat_numbers, list_offsets
from coffea_pol.inputs.nanoaod import POLARISED_BRANCH, VERSION_BRANCH
from coffea_pol.inputs.source import Source

_MARK_OF_A_PROCESS = re.compile(r"CoffeaPol_((?:qq|gg)\w+)")
_GLUON = 21
_QUARKS = range(1, 7)
# Higher orders give each process some of the other's partons, so a handful of events shows nothing.
_FEWEST_PAIRS = 5
# These give ⟨cos² θ*⟩ to 0.007. The leeway allows for cuts on the leptons, and for another frame.
_FEWEST_DECAYS = 1000
_ANGULAR_LEEWAY = 0.085


def mark_of(process_or_state: str) -> str:
    """Name the branch of our simulation of an unpolarised process, or of one state."""
    return f"CoffeaPol_{process_or_state}"


def marked_process(source: Source) -> str | None:
    """Give the process of a file of our own unpolarised simulation."""
    if VERSION_BRANCH not in source.branches:
        return None
    marks = map(_MARK_OF_A_PROCESS.fullmatch, source.branches.names_in("CoffeaPol"))
    return next((mark[1] for mark in marks if mark), None)


def _marked_state(source: Source) -> str | None:
    return next((state for state in STATES if mark_of(state) in source.branches), None)


def is_our_simulation(source: Source) -> bool:
    """Tell whether `coffea-pol simulate` made the events, for any pair of bosons."""
    if VERSION_BRANCH not in source.branches:
        return False
    return "BornPol_LL" in source.branches or bool(marked_process(source) or _marked_state(source))


def is_leading_order(source: Source) -> bool:
    """Tell whether the events are of our own simulation, without the shower's recoil."""
    if not is_our_simulation(source) or "GenPart_pt" not in source.branches:
        return False
    # Its record has the two partons, and then the two bosons.
    lists = source.branches.head("GenPart_pt")
    offsets = list_offsets(lists)
    if (np.diff(offsets) < 4).any():
        return False
    pt = flat_numbers(lists, "GenPart_pt")
    return bool(np.allclose(pt[offsets[:-1] + 2], pt[offsets[:-1] + 3], rtol=1e-4))


class KnownProcesses(abc.ABC):
    """The processes for which an analysis has weights.

    Attributes:
        descriptions: Each process in words, by its name.
        in_metadata: How a dataset's metadata state each one.
        plain_names: Filesets also use the key `process` for plain names. The first pattern that
            fits one, in lower case and without punctuation, gives the processes that it allows.
        of_quarks: The process that starts from quarks. Any other starts from gluons.
        cure_for_gluons: What to do with a sample from gluons that was said to be from quarks.
    """

    descriptions: ClassVar[Mapping[str, str]]
    in_metadata: ClassVar[Mapping[str, str]]
    plain_names: ClassVar[Mapping[str, tuple[str, ...]]]
    of_quarks: ClassVar[str]
    cure_for_gluons: ClassVar[str]

    @abc.abstractmethod
    def why_unknown(self, name: object) -> str:
        """Say why a dataset with this plain name, or None, has no weights, and how to get them."""

    def stated_by_name(self, name: object) -> str | None:
        """Give the process that the key `process` of a dataset's metadata states, if any."""
        spellings = self.in_metadata.items()
        return next((process for process, spelling in spellings if name == spelling), None)

    def allowed_by_name(self, name: object) -> tuple[str, ...]:
        """List the processes that the key `process` of a dataset's metadata does not contradict."""
        if name is None:
            return tuple(self.descriptions)
        plain = re.sub(r"[\W_]", "", str(name).lower())
        patterns = self.plain_names.items()
        return next((allowed for pattern, allowed in patterns if re.fullmatch(pattern, plain)), ())

    def stated_process(self, source: Source) -> str | None:
        """Give the process that the sample's dataset states, or else its file."""
        name = source.metadata.get("process")
        if process := self.stated_by_name(name):
            return process
        marked = marked_process(source)
        return marked if marked in self.allowed_by_name(name) else None

    def contradiction(self, source: Source, process: str) -> str | None:
        """Say how the sample shows that it is not this process, unpolarised, and what to do."""
        name = source.metadata.get("process")
        if process not in self.allowed_by_name(name):
            return (
                f"its dataset says that its process is {name}. If it is "
                f"{self.descriptions[process]}, name that {self.in_metadata[process]}. Otherwise "
                "set its process to what it is."
            )
        cure = "It takes no weights, so give it no process."
        if POLARISED_BRANCH in source.branches:
            return f"its LHE header says that it is already polarised. {cure}"
        marked = marked_process(source)
        if is_our_simulation(source) and not marked:
            return f"it was simulated with --state, so it is already polarised. {cure}"
        if marked and marked not in self.descriptions:
            return (
                f"it was simulated as {marked}. If it is the signal, choose its analysis: the "
                "command, or `analysis` for templates. If it is a background, give it no process."
            )
        if marked and marked != process:
            return f"it was simulated as {self.descriptions[marked]}. Set its process to {marked}."
        return self._contradiction_by_partons(source, process)

    def contradiction_of_states(
        self, source: Source, states: Sequence[str], process: str | None, cosines: Sequence[Array]
    ) -> str | None:
        """Say how a sample shows that it does not hold just these states.

        `cosines` are the generator's cos θ* of both bosons, with NaN where an event has none.
        """
        if marked_process(source):
            return "it was simulated unpolarised."
        if (state := _marked_state(source)) and list(states) != [state]:
            return f"it was simulated as {state}. List it under that state alone."
        if process and (cause := self._contradiction_by_partons(source, process)):
            return cause
        return _contradiction_by_angles(states, cosines)

    def _contradiction_by_partons(self, source: Source, process: str) -> str | None:
        """Say if most of the first events come from the partons of another process."""
        partons = source.partons_of_first_events()
        if partons is None:
            return None
        if process == self.of_quarks:
            is_foreign = partons == _GLUON
            kind = "gluons"
            cure = self.cure_for_gluons
        else:
            is_foreign = np.isin(np.abs(partons), _QUARKS)
            kind = "quarks"
            cure = f"Set its process to {self.of_quarks}."
        pairs = int(is_foreign.all(axis=1).sum())
        if pairs >= _FEWEST_PAIRS and pairs > len(partons) / 2:
            return f"{pairs} of its first {len(partons)} events come from two {kind}. {cure}"
        return None


def _contradiction_by_angles(states: Sequence[str], cosines: Sequence[Array]) -> str | None:
    """Say if the decay angles are clearly not those of these states."""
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
