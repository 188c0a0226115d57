"""Which model pairs a chunk's events, and which one gives their tops."""

from coffea_pol.core.settings import AUTO
from coffea_pol.inference.model import Model, load_model
from coffea_pol.inputs.source import Source
from coffea_pol.ttbar.model_inputs.features import of_both
from coffea_pol.ttbar.model_inputs.mass_bounds import MASS_BOUNDS
from coffea_pol.ttbar.scores import TASK, has_tops
from coffea_pol.ttbar.settings import TTbarSettings


def pairing_model(named: Model, source: Source, settings: TTbarSettings) -> Model:
    """Return the model that was named, or with `auto` the one that suits the events."""
    if settings.model != AUTO:
        return named
    if source.level != "lhe":
        source.choose("model", "default", "it learned from jets")
        return named
    if settings.smear:
        source.choose("model", "smeared", "the jets are smeared b quarks")
        return load_model("smeared", TASK)
    source.choose("model", "parton", "the jets are exact b quarks")
    return load_model("parton", TASK)


def tops_model(pairing: Model) -> Model | None:
    """Return the model that gives the tops beside a pairing model: itself, or else `default`.

    There is none beside a model for unknown masses, whose events need not hold top quarks. Such a
    model reads bounds on the masses in place of the mass-shell equations.
    """
    if has_tops(pairing):
        return pairing
    if set(of_both(MASS_BOUNDS)) & set(pairing.card.inputs):
        return None
    return load_model("default", TASK)
