"""What a ZZ study file may say: samples, the recipes to train on each, and further models."""

from pathlib import Path
from typing import Annotated, Any

import pydantic

from coffea_pol.core.config import Config, Text, setting
from coffea_pol.learning.recipe_parts import Size
from coffea_pol.studies.samples import DistinctNames, FilesOrSimulation


class ZZStudySimulation(Config):
    """The arguments of `simulate zz`."""

    events: pydantic.PositiveInt = setting(..., "The number of events.")
    seed: pydantic.NonNegativeInt = setting(..., "The random seed.")
    shower: bool = setting(False, "Add Pythia's shower.")


class ZZStudySample(FilesOrSimulation):
    """One sample of the study.

    A reference is one `.top` (pb) or `.dat` (fb) file for each state and for `UU`, as POWHEG writes
    them, with `totxsec` and the histograms `cthep`, `ptep`, `yep`, `dphiee`, `pt4l` and `m4l`. Or
    it is a JSON file in which `orders.ORDER.STATE` has `sigma_fb`, `sigma_error_fb` and
    `histograms.NAME.{edges, values, errors}`, in fb per unit.
    """

    simulate: ZZStudySimulation | None = None
    settings: dict[str, Any] = setting(
        {}, "Those of a run. Its `model` is the one whose closure is shown."
    )
    match: str | None = setting(
        None, "A branch with a further weight. The closure is made with it and without."
    )
    reference: Text | dict[str, Text] | None = setting(
        None, "The direct simulations: a JSON file, or a histogram file for each state."
    )
    order: str | None = setting(None, "The sample's name in a JSON reference.")
    recipes: tuple[Text, ...] = setting(
        (), "The models to train on it. They are tested on all samples."
    )

    def reference_in(self, folder: Path) -> Path | dict[str, Path] | None:
        """Return the reference's file or files, which are named relative to `folder`."""
        if isinstance(self.reference, dict):
            return {state: folder / name for state, name in self.reference.items()}
        return folder / self.reference if self.reference else None


class ZZStudy(Config):
    """A study file of `compare zz`."""

    samples: Annotated[dict[str, ZZStudySample], pydantic.Field(min_length=1), DistinctNames] = (
        setting(..., "The samples, by name.")
    )
    models: tuple[Text, ...] = setting(("default", "lo"), "The ready models to compare.")
    size: Size = setting("small", "The size of the models to train: `small` or `paper`.")
