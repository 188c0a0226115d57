"""Which of a process's two shipped weight models suits a sample."""

from coffea_pol.diboson.sample_origin import is_leading_order
from coffea_pol.inference.model import Model, Task, load_model
from coffea_pol.inputs.source import Source


def suited_model(source: Source, setting: str, at_nlo: Model, task: Task) -> Model:
    """Return the model `lo` for leading-order events, or else `at_nlo`, and record the choice."""
    if is_leading_order(source):
        source.choose(setting, "lo", "these events are at leading order, without a shower")
        return load_model("lo", task)
    source.choose(setting, at_nlo.card.name, "it allows for recoil and one loop")
    return at_nlo
