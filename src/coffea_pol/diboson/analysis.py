"""What the analyses of two bosons share: when a sample gets weights, and the tables of a run."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from coffea_pol.core.analysis import Analysis, Evaluation, Reconstruction, ResultRows
from coffea_pol.core.columns import Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.sums import Normalisation, Sums, fraction
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.sample_notes import notes_on_sample
from coffea_pol.diboson.sample_origin import KnownProcesses
from coffea_pol.diboson.scoring import Scored
from coffea_pol.diboson.settings import Labels, PairSettings
from coffea_pol.diboson.shares import COMPONENTS, MethodVariations, WeightSplitter
from coffea_pol.diboson.truth import PairTruth, label_origin, state_weights
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source

_SCOPE_NOTE = (
    "The fractions are those of the signals together, inside the generator-level cuts, "
    "interference included."
)
NOTE_WITH_BACKGROUNDS = f"{_SCOPE_NOTE} What was given as a background is outside them."
NOTE_WITHOUT_BACKGROUNDS = f"{_SCOPE_NOTE} No background was given."
_ASKING_FOR_WEIGHTS = {"process", "labels", "weight_model", "higher_orders"}


@dataclass(frozen=True, kw_only=True)
class PairReconstruction(Reconstruction):
    """The selected candidates, and the model that scored them."""

    scored: Scored
    model: Model


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """The generator's candidates with their ratios.

    Attributes:
        scored: Their columns and features.
        vary: The variations of the method that gave the ratios, if any are known.
        model: The model of the weights.
    """

    scored: Scored
    vary: MethodVariations | None
    model: Model


PairEvaluation = Evaluation[PairReconstruction, PairTruth]
PairSettingsT = TypeVar("PairSettingsT", bound=PairSettings)


def table_titles(weights_name: str) -> dict[str, str]:
    """Head the tables of a run, whose generator-level columns have this name."""
    return {
        "fractions": f"Polarisation fractions of the selected events, from {weights_name}",
        "cross_sections_fb": "Cross sections of the selected events [fb]",
    }


class PairAnalysis(Analysis[PairSettingsT, PairReconstruction, PairTruth]):
    """Gives selected events a discriminant, and unpolarised simulation its polarisation weights.

    Attributes:
        pair: The bosons.
        processes: Those for which there are weights.
        discriminant_name: The name of the selected events' columns.
        weights_name: The name of the generator's.
    """

    pair: ClassVar[BosonPair]
    processes: ClassVar[KnownProcesses]
    discriminant_name: ClassVar[str]
    weights_name: ClassVar[str]
    parts = COMPONENTS.names

    @abc.abstractmethod
    def label(
        self, source: Source, reconstruction: PairReconstruction, process: str | None
    ) -> Labelling:
        """Label every event, whatever the cuts and the mask, since events migrate into them."""

    def reconstruction_of(
        self, cutflow: Cutflow, scored: Scored, model: Model
    ) -> PairReconstruction:
        """Gather what `reconstruct` returns, and note why any event is beyond the model."""
        if (cutflow.status == Status.OUT_OF_RANGE.value).any():
            cutflow.causes.add(model.describe_range(scored.features))
        return PairReconstruction(
            cutflow=cutflow,
            columns={self.discriminant_name: scored.columns},
            observable=scored.observable,
            models={"model": model.provenance()},
            scored=scored,
            model=model,
        )

    def for_dataset(self, stated: Mapping[str, Any]) -> dict[str, Any]:
        """Let a dataset's own `process` decide, where a plain name asks for no weights.

        A name that only says gluon fusion takes the kind that was set for all datasets, if one was.
        """
        if "process" not in stated:
            return dict(stated)
        name = stated["process"]
        process = self.processes.stated_by_name(name)
        allowed = self.processes.allowed_by_name(name)
        is_of_gluons = self.processes.of_quarks not in allowed
        if not process and is_of_gluons and self.settings.process in allowed:
            process = self.settings.process
        return {**stated, "process": process}

    def needs_own_truth(self) -> bool:
        """Tell whether the settings ask for the weights, on which no object of the user's acts."""
        return bool(self.settings.model_fields_set & _ASKING_FOR_WEIGHTS)

    def truth(self, source: Source, reconstruction: PairReconstruction) -> PairTruth | None:
        """Make the weights, if the sample is unpolarised simulation of a known process."""
        origin = label_origin(source, self.settings)
        process = self.settings.process or self.processes.stated_process(source)
        if cause := self._why_no_weights(source, process, origin):
            source.notes.append(f"{self.weights_name} was not made: {cause}")
            return None
        if process and origin != "weights":
            self._require_process(source, process)
        labelling = self.label(source, reconstruction, process)
        scored = labelling.scored
        if process and origin != "weights":
            selected = int(reconstruction.cutflow.alive.sum())
            stated = self.processes.descriptions[process]
            source.notes.extend(notes_on_sample(self.pair, scored, selected, stated))
        splitter = WeightSplitter(scored, source.origin, labelling.vary)
        is_another_model = labelling.model.sha256 != reconstruction.model.sha256
        return PairTruth(
            columns={self.weights_name: scored.columns},
            categories=state_weights(scored.columns, reconstruction.cutflow.alive),
            shares=splitter.shares,
            variations=splitter.variations,
            weight_factors=splitter.weight_factors,
            models={"weight_model": labelling.model.provenance()} if is_another_model else {},
            scored=scored,
            label_origin=origin,
            process=process,
        )

    def _why_no_weights(self, source: Source, process: str | None, origin: Labels) -> str | None:
        """Say why the sample gets no weights. If the labels were asked for, that is an error."""
        cause = None
        if not source.simulated:
            cause = "the input is collision data, or has no generator weights."
        elif origin != "weights" and process is None:
            cause = self.processes.why_unknown(source.metadata.get("process"))
        if cause and origin != "model":
            raise InputError(f"{source.origin}: {self.weights_name} cannot be made: {cause}")
        return cause

    def _require_process(self, source: Source, process: str) -> None:
        """Refuse a sample which shows that it is not what it was stated to be."""
        if cause := self.processes.contradiction(source, process):
            stated = self.processes.descriptions[process]
            raise ConfigError(
                f"{source.origin}: the weights are for unpolarised {stated}, and {cause}"
            )

    def require_states(self, source: Source, states: Sequence[str], process: str | None) -> None:
        """Refuse a polarised sample whose marks, partons or decay angles are those of another."""
        names = self.pair.names
        angles = self.generator_observables(source, [names.decay_1[-1], names.decay_2[-1]])
        cosines = list(angles.values())
        if cause := self.processes.contradiction_of_states(source, states, process, cosines):
            raise ConfigError(f"{source.origin}: is given as {'+'.join(states)}, but {cause}")

    @classmethod
    def tables(
        cls, sums: Mapping[str, Sums], normalisation: Normalisation | None
    ) -> dict[str, ResultRows]:
        """Compute the selected events' polarisation fractions and cross sections."""
        # LT+TL follows its parts, so that it is not taken for one more component.
        order = dict.fromkeys(["LL", "LT", "TL", "LT+TL", *sums])
        states = {name: sums[name] for name in order if name in sums and name != "all"}
        tables = {}
        if states:
            nominal = [name for name in states if "_" not in name]
            tables["fractions"] = {name: fraction(states[name], sums["all"]) for name in nominal}
        if normalisation:
            parts = {"UU" if states else "all": sums["all"], **states}
            tables["cross_sections_fb"] = {
                name: normalisation.femtobarns(part) for name, part in parts.items()
            }
        return tables
