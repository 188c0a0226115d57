"""A chunk under a shift of its momenta, with all that a hook makes of the shifted objects."""

from typing import Any, Protocol

import awkward as ak
import numpy as np

from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.objects import SOURCE_INDEX, Objects
from coffea_pol.core.settings import MetSettings
from coffea_pol.inputs.branches import ArrayBranches, scaled_field
from coffea_pol.inputs.shifts import Shift
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import FLAVOURS, Particles

# A hook that gives only these has nothing else that could follow a shift. A candidate is not among
# them: shifted afterwards, it would never cross the hook's cuts.
_MOMENTA = {*FLAVOURS, "leptons", "jets", "met"}


class HookCaller(Protocol):
    """What a shift needs of a processor."""

    analysis: AnyAnalysis

    def objects(self, events: ak.Array) -> Objects:
        """Call the user's functions on the events."""


def shifted_source(processor: HookCaller, source: Source, shift: Shift) -> Source:
    """Return the chunk under a shift.

    A hook is called again on events whose objects are shifted, so that its cuts, mask, weights and
    columns all follow.
    """
    if not source.objects:
        return source.shifted(shift)
    events = _shifted_events(source, shift)
    if events is not None:
        moved = _reopened(processor, source, events)
        if _has_candidate_moved(source, moved, shift) and _have_moved(source, moved, shift):
            return moved
    if set(source.objects) <= _MOMENTA:
        return source.shifted(shift)
    missing = "mask, weights and columns"
    cure = ""
    if "candidate" in source.objects:
        missing = f"candidate, {missing}"
        cure = " In that case it must return those electrons and muons beside the candidate."
    raise ConfigError(
        f"{source.origin}: the hook cannot be given shifted {' and '.join(shift.names)}, so its "
        f"{missing} would miss the variation. It needs reconstructed objects, whose pT it takes "
        f"from their pt or copies from another of their fields.{cure}"
    )


def require_repeatable_hook(processor: HookCaller, source: Source) -> None:
    """Refuse a hook that draws new random numbers in each call, which would pass for a shift."""
    if not source.objects:
        return
    again = _reopened(processor, source, _events_of(source))
    for name in sorted(set(source.objects) & {*_MOMENTA, "candidate"}):
        if not np.array_equal(_momenta(source, name), _momenta(again, name), equal_nan=True):
            other = "another candidate" if name == "candidate" else f"other {name}"
            raise ConfigError(
                f"{source.origin}: the hook gives {other} each time that it is called on the "
                "same events, so its noise would pass for a variation. Seed its random numbers "
                "from the events, for example from their event numbers."
            )


def _events_of(source: Source) -> ak.Array:
    """Return the events that the hook was given."""
    assert isinstance(source.branches, ArrayBranches)
    return source.branches.events


def _reopened(processor: HookCaller, source: Source, events: ak.Array) -> Source:
    """Call the hook on changed events, and open them with its objects."""
    reopened = processor.analysis.reader.open(events, processor.objects(events))
    reopened.sqrt_s = source.sqrt_s  # a shift does not change the beams
    return reopened


def _shifted_events(source: Source, shift: Shift) -> ak.Array | None:
    """Shift the objects within the events that the hook was given, if they can be found there."""
    events = _events_of(source)
    for name, change in shift.of_collections.items():
        collection = source.stored_collection(name)
        copied = _copied_field(source, name, events[collection]) if collection else None
        factor: Any = change
        if isinstance(change, str):
            if name in source.absent_leptons:
                continue
            if collection is None:
                return None
            factor = _factors_to(source, name, events[collection], change, copied or "pt")
        if factor is None or (events := source.with_scaled_objects(events, name, factor)) is None:
            return None
        if collection and copied:
            events = scaled_field(events, (collection, copied), factor)
    if not isinstance(source.settings, MetSettings):
        return events
    met_change = source.shifted(shift).met(source.settings) - source.met(source.settings)
    return source.with_moved_met(events, met_change)


def _copied_field(source: Source, name: str, stored: ak.Array) -> str | None:
    """Find the file's field, such as `corrected_pt`, that the hook has put in place of `pt`."""
    objects = source.own_objects(name)
    if objects is None or "pt" not in objects.fields:
        return None
    for field in objects.fields:
        is_candidate = "pt" in field.lower() and field.lower() != "pt" and field in stored.fields
        if is_candidate and ak.count(objects.pt) and ak.all(objects[field] == objects.pt):
            return str(field)
    return None


def _factors_to(
    source: Source, name: str, stored: ak.Array, field: str, nominal: str
) -> ak.Array | None:
    """Find the factor on each stored object's pT that the shifted pT in `field` stands for."""
    counts = ak.to_numpy(ak.num(stored[nominal]))
    objects = source.own_objects(name)
    in_file = field in stored.fields
    in_hook = objects is not None and field in objects.fields
    if not (in_file or in_hook):
        source.object_field(name, field)  # which raises the error that names what is missing
    factors = np.full(counts.sum(), np.nan)
    if in_file:
        factors = _ratio(ak.flatten(stored[field]), ak.flatten(stored[nominal]))
    if objects is None or not in_hook:
        return ak.unflatten(factors, counts)
    if SOURCE_INDEX not in objects.fields:
        return None
    particles = _particles(source, name)
    first_rows = np.cumsum(counts) - counts
    rows = (first_rows[particles.event_of_rows()] + particles.index_in_input)[particles.usable]
    shifted_pt = source.object_field(name, field)[particles.usable]
    # A field that the hook left as it was is relative to the file's pT, not to the hook's.
    if in_file and np.array_equal(shifted_pt, ak.to_numpy(ak.flatten(stored[field]))[rows]):
        return ak.unflatten(factors, counts)
    of_hook = _ratio(shifted_pt, particles.pt[particles.usable])
    if not in_file:  # the objects that it dropped may pass its cuts once they are shifted
        factors[:] = np.median(of_hook) if of_hook.size else 1
    factors[rows] = of_hook
    return ak.unflatten(factors, counts)


def _ratio(shifted_pt: Any, pt: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(shifted_pt, float) / np.asarray(pt, float)


def _particles(source: Source, name: str) -> Particles:
    """Return the list of the `electrons`, the `muons` or the `jets`."""
    if name in FLAVOURS:
        return source.leptons()[list(FLAVOURS).index(name)]
    assert isinstance(source.settings, MetSettings)
    return source.jets(source.settings)


def _momenta(source: Source, name: str) -> Array:
    """Return the pT of every usable object of one kind, or MET's components.

    If there is a candidate, the analysis sees no other leptons.
    """
    candidate = source.candidate()
    if candidate is not None and name == "candidate":
        return candidate.pt[candidate.usable]
    if name == "leptons":
        return np.concatenate([_momenta(source, flavour) for flavour in FLAVOURS])
    if name in FLAVOURS:
        lists = source.leptons() if candidate is None else [candidate]
        return np.concatenate([leptons.pt[_are_of(name, leptons)] for leptons in lists])
    assert isinstance(source.settings, MetSettings)
    if name == "met":
        return source.met(source.settings)
    jets = source.jets(source.settings)
    return jets.pt[jets.usable]


def _are_of(name: str, leptons: Particles) -> Array:
    """Mark the usable leptons that are `electrons`, or `muons`."""
    return leptons.usable & (np.abs(leptons.pdg_id) == FLAVOURS[name])


def _has_candidate_moved(nominal: Source, moved: Source, shift: Shift) -> bool:
    """Tell whether the hook's candidate, if it gives one, followed the shift of each flavour.

    A field may shift only some leptons, and nothing says which of them the candidate holds. So it
    must have moved only if, in some event with that flavour in it, all of them were shifted.
    """
    candidate = nominal.candidate()
    if candidate is None:
        return True
    for name, change in shift.of_collections.items():
        if name not in FLAVOURS:
            continue
        all_shifted = np.full(nominal.count, change != 1)
        if collection := nominal.stored_collection(name):
            before, after = (_events_of(each)[collection].pt for each in (nominal, moved))
            all_shifted = ak.to_numpy(ak.all(before != after, axis=1))
        should_move = all_shifted[candidate.event_of_rows()[_are_of(name, candidate)]].any()
        is_same = np.array_equal(_momenta(nominal, name), _momenta(moved, name), equal_nan=True)
        if should_move and is_same:
            return False
    return True


def _have_moved(nominal: Source, moved: Source, shift: Shift) -> bool:
    """Tell whether the hook's objects followed the shift. It may take their pT from elsewhere."""
    for name, change in shift.of_collections.items():
        if name in FLAVOURS and "candidate" in nominal.objects:
            continue
        objects = nominal.own_objects(name)
        if objects is not None and change in objects.fields and "pt" in objects.fields:
            particles = _particles(nominal, name)
            is_changed = nominal.object_field(name, str(change)) != particles.pt
            should_move = is_changed[particles.usable].any()
        else:
            should_move = change != 1 and (isinstance(change, float) or objects is not None)
        before = _momenta(nominal, name)
        if should_move and before.size and np.array_equal(before, _momenta(moved, name)):
            return False
    if not isinstance(nominal.settings, MetSettings):
        return True
    # A hook that makes MET anew from the shifted jets has followed too, by its own method.
    before = _momenta(nominal, "met")
    should_move = not np.allclose(before, _momenta(nominal.shifted(shift), "met"), equal_nan=True)
    return not (should_move and np.array_equal(before, _momenta(moved, "met"), equal_nan=True))
