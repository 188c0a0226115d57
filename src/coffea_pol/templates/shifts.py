"""A chunk's leptons with shifted momenta, and all that a hook makes of them."""

from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.analysis import SOURCE_INDEX
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.inputs.branches import ArrayBranches, scaled_field
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import FLAVOURS, Particles
from coffea_pol.templates.spec import Shift


def shifted(
    processor: AnalysisProcessor, source: Source, shift: Shift
) -> tuple[Source, list[Particles]]:
    """Give the chunk and its leptons under a shift.

    A hook is called again on events whose leptons are shifted, so that its cuts, mask, weights and
    columns all follow.
    """
    if not source.objects:
        return source, _shifted_leptons(source, shift)
    events = _shifted_events(source, shift)
    if events is not None:
        moved = processor.analysis.reader.open(events, processor.objects(events))
        leptons = moved.leptons()
        if _have_moved(source, leptons, shift):
            return moved, leptons
    if set(source.objects) <= set(FLAVOURS):  # nothing else of the hook's could have followed
        return source, _shifted_leptons(source, shift)
    raise ConfigError(
        f"{source.origin}: the hook cannot be given shifted {' and '.join(shift)}, so its mask, "
        "weights and columns would miss the variation. It needs reconstructed leptons, whose pT "
        "it takes from their pt or copies from another of their fields."
    )


def _shifted_leptons(source: Source, shift: Shift) -> list[Particles]:
    """Shift the leptons that the analysis was given. A factor goes by each one's own flavour."""
    found = dict(zip(FLAVOURS, source.leptons(), strict=True))
    for name, change in shift.items():
        if isinstance(change, str):
            found[name] = found[name]._replace(pt=source.lepton_field(name, change))
            continue
        for key, leptons in found.items():
            factors = np.where(np.abs(leptons.pdg_id) == FLAVOURS[name], change, 1.0)
            found[key] = leptons._replace(pt=leptons.pt * factors)
    return list(found.values())


def _shifted_events(source: Source, shift: Shift) -> ak.Array | None:
    """Shift the leptons within the events that the hook was given, if they can be found there."""
    assert isinstance(source.branches, ArrayBranches)
    events = source.branches.events
    for name, change in shift.items():
        collection = source.lepton_collection(name)
        copied = _copied_field(source, name, events[collection]) if collection else None
        factor: Any = change
        if isinstance(change, str):
            if name in source.absent:
                continue
            if collection is None:
                return None
            factor = _factors_to(source, name, events[collection], change, copied or "pt")
        if factor is None or (events := source.scaled_leptons(events, name, factor)) is None:
            return None
        if collection and copied:
            events = scaled_field(events, (collection, copied), factor)
    return events


def _copied_field(source: Source, name: str, stored: ak.Array) -> str | None:
    """Find the file's field, such as `corrected_pt`, that the hook has put in place of `pt`."""
    given = source.objects.get(name)
    if given is None or "pt" not in given.fields:
        return None
    for field in given.fields:
        is_candidate = "pt" in field.lower() and field.lower() != "pt" and field in stored.fields
        if is_candidate and ak.count(given.pt) and ak.all(given[field] == given.pt):
            return str(field)
    return None


def _factors_to(
    source: Source, name: str, stored: ak.Array, field: str, nominal: str
) -> ak.Array | None:
    """Find the factor on each stored lepton's pT that takes it to the shifted pT in `field`."""
    counts = ak.to_numpy(ak.num(stored[nominal]))
    factors = np.full(counts.sum(), np.nan)
    if field in stored.fields:
        factors = _ratio(ak.flatten(stored[field]), ak.flatten(stored[nominal]))
    given = source.objects.get(name)
    if given is None or field not in given.fields:
        if field not in stored.fields:
            source.lepton_field(name, field)  # which names what is missing
        return ak.unflatten(factors, counts)
    if SOURCE_INDEX not in given.fields:
        return None
    # The hook's own values come first, since it may have corrected the pT or made the field.
    leptons = source.leptons()[list(FLAVOURS).index(name)]
    own = _ratio(source.lepton_field(name, field), leptons.pt)[leptons.usable]
    if field not in stored.fields:  # the leptons that it dropped may pass its cuts once shifted
        factors[:] = np.median(own) if own.size else 1
    rows = (np.cumsum(counts) - counts)[leptons.event_of_rows()] + leptons.index_in_input
    factors[rows[leptons.usable]] = own
    return ak.unflatten(factors, counts)


def _ratio(shifted_pt: Any, pt: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(shifted_pt, float) / np.asarray(pt, float)


def _have_moved(source: Source, after: list[Particles], shift: Shift) -> bool:
    """Tell whether the hook's leptons followed the shift. It may take their pT from elsewhere."""

    def momenta(collections: list[Particles], name: str) -> Array:
        flavour = FLAVOURS[name]
        return np.concatenate([p.pt[p.usable & (np.abs(p.pdg_id) == flavour)] for p in collections])

    before = source.leptons()
    for name, change in shift.items():
        given = source.objects.get(name)
        if given is not None and change in given.fields and "pt" in given.fields:
            should_move = ak.any(given[change] != given.pt)
        else:
            should_move = change != 1 and (isinstance(change, float) or given is not None)
        nominal = momenta(before, name)
        if should_move and nominal.size and np.array_equal(nominal, momenta(after, name)):
            return False
    return True
