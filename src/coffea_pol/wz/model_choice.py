"""Loading the two kinds of WZ model, and telling a user who gives one for the other."""

from pathlib import Path

from coffea_pol.core.errors import ModelError
from coffea_pol.core.settings import AUTO
from coffea_pol.inference.model import Model, Task, load_model
from coffea_pol.wz.observables import WEIGHT_TASK
from coffea_pol.wz.visible import TASK


def _load(name: str | Path, task: Task, other: Task, if_other: str) -> Model:
    """Load a model of one task. If it is one of the `other`, the error says `if_other`."""
    try:
        return load_model(name, task)
    except ModelError as error:
        try:
            load_model(name, other)
        except ModelError:
            raise error from None
        raise ModelError(f"{name}: {if_other}") from None


def load_discriminant(name: str | Path) -> Model:
    """Load a model of `WZPol`."""
    if_weights = "needs the true neutrino, so it gives no discriminant. Name it as `weight_model`."
    return _load("default" if name == AUTO else name, TASK, WEIGHT_TASK, if_weights)


def load_weight_model(name: str | Path) -> Model:
    """Load a model of `GenWZPol`."""
    if_discriminant = "is a discriminant, so it gives no weights. The weight models are nlo and lo."
    return _load("nlo" if name == AUTO else name, WEIGHT_TASK, TASK, if_discriminant)
