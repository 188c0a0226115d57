"""The methods that need the solver's tables, run with tables that never saw the event at hand."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.learning.splits import in_split
from coffea_pol.studies.ttbar_paper.comparison import ComparedMethod
from coffea_pol.studies.ttbar_paper.resolutions import BASELINE
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.kinematics.smeared_solver import solve_pairs
from coffea_pol.ttbar.methods import METHODS, SOLVERS, Assumptions, Verdict
from coffea_pol.ttbar.training.labelled import PairedEvents
from coffea_pol.ttbar.training.true_decays import tables_of

NEED_TABLES = ("m_bl_likelihood", *SOLVERS)


def _answers(name: str, pairs: JetPairs, assumptions: Assumptions) -> dict[str, Array]:
    """Run a method: each event's `row` of the pairs, its verdict, and any fields of TTSystem."""
    rows = pairs.first
    leading = pairs.candidates[rows]
    if name not in SOLVERS:
        return {"row": rows, **METHODS[name](leading, assumptions, None)._asdict()}
    if name == BASELINE:
        rows, tops = solve_pairs(pairs, assumptions.solver_tables, assumptions.masses)
    else:
        tops = SOLVERS[name](leading, assumptions.solver_tables, assumptions.masses)
    return {"row": rows, **Verdict.of_tops(tops)._asdict(), **tops.system(leading.leptons)}


@dataclass(frozen=True)
class TablePlan:
    """Which tables serve which of the judged events.

    Attributes:
        origin: Whether the user gave the tables, they were measured on the sample, or it is too
            small for that and they are the shipped ones.
        parts: Masks that share out the judged events, each with its assumptions.
    """

    origin: Literal["given", "measured", "shipped"]
    parts: list[tuple[Array, Assumptions]]

    @classmethod
    def of(
        cls, events: PairedEvents, bottoms: Array, judged: Array, assumptions: Assumptions
    ) -> Self:
        """Measure tables on the training split, for the other events of the mask `judged`.

        If events of the training split are judged too, theirs are measured on all the others.
        """
        one_part = [(np.ones(judged.sum(), bool), assumptions)]
        if assumptions.tables:
            return cls("given", one_part)
        is_training = in_split(events.entry, "train")
        parts = []
        for measured_on in (is_training, ~is_training):
            served = ~measured_on[judged]
            if not served.any():
                continue
            tables = tables_of(events.where(measured_on), bottoms[measured_on])
            if tables is None:
                return cls("shipped", one_part)
            parts.append((served, assumptions.model_copy(update={"tables": tables})))
        return cls("measured", parts)

    def run(self, name: str, events: PairedEvents) -> ComparedMethod:
        """Run one of the methods NEED_TABLES on the judged events, and judge it."""
        columns: dict[str, Array] = {}
        for served, assumptions in self.parts:
            answers = _answers(name, events.pairs.of_events(served), assumptions)
            answers["row"] = np.flatnonzero(events.pairs.spread(served))[answers["row"]]
            for key, values in answers.items():
                columns.setdefault(key, np.empty(len(events), values.dtype))[served] = values
        rows = columns.pop("row")
        verdict = Verdict(columns.pop("choice"), columns.pop("confidence"))
        return ComparedMethod.of_verdict(name, verdict, events, rows, system=columns or None)
