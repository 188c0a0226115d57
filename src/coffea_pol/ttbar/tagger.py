"""The b tagger that a model learned from, and that of the events which it is given."""

from typing import Literal

from coffea_pol.core.errors import ConfigError
from coffea_pol.core.settings import BTag, JetSettings
from coffea_pol.inference.model import Model
from coffea_pol.inputs.source import Source

# False if every jet counts as tagged, and None if the tags are the generator's own flavours.
Tagger = BTag | Literal[False] | None


def tagger_of(source: Source, settings: JetSettings) -> Tagger:
    """Find the tagger that decides which of the events' jets are tagged."""
    uses_tagger = source.level == "reco" or "jets" in source.objects
    return source.tagger(settings) if uses_tagger else None


def _describe(tagger: BTag | Literal[False]) -> str:
    """Name a tagger in a message."""
    return str(tagger) if tagger else "every jet tagged"


def require_same_tagger(model: Model, tagger: Tagger, origin: str) -> None:
    """Refuse events tagged in another way than those on which a model was fine-tuned."""
    if model.card.btag is None or tagger is None:
        return
    learned: BTag | Literal[False] = BTag.parse(model.card.btag) if model.card.btag else False
    if tagger != learned:
        raise ConfigError(
            f"{origin}: the model {model.card.name} was fine-tuned with {_describe(learned)}, and "
            f"its scores do not hold with {_describe(tagger)}. Use its tagger, which is the "
            "default with this model, or fine-tune again."
        )


def require_maps_tagger(model: Model, source: Source) -> None:
    """Refuse a column map that states another tagger than that of a fine-tuned model."""
    if not model.card.btag or not source.settings.column_map or source.default_btag is None:
        return
    learned = BTag.parse(model.card.btag)
    if source.default_btag != learned:
        raise ConfigError(
            f"{source.origin}: its column map has the tagger {source.default_btag}, and the model "
            f"{model.card.name} was fine-tuned with {learned}. Correct the map, or fine-tune again."
        )
