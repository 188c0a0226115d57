"""Tying the normalisation of a signal's `fiducial_files` to that of its skim."""

import math
from collections.abc import Sequence

from coffea_pol.core.errors import ConfigError
from coffea_pol.running.tally import Tally
from coffea_pol.templates.pieces import Piece

# A generator's estimates of one cross section, from two parts of a sample, agree within this.
_SAME_CROSS_SECTION = 0.005


def with_cross_sections(
    piece: Piece, unskimmed: list[Tally], skims: Sequence[Tally]
) -> list[Tally]:
    """Give each unskimmed dataset its skim's cross section, and refuse one that states another.

    The templates and the fiducial cross sections must be of the same number of events.
    """
    by_name = {skim.name: skim for skim in skims}
    for tally in unskimmed:
        skim = skims[0] if len(skims) == len(unskimmed) == 1 else by_name.get(tally.name)
        if skim and skim.scale.normalisation and not tally.scaling.cross_section:
            cross_section = skim.scale.normalisation.cross_section
            tally.scaling = tally.scaling.model_copy(update={"cross_section": cross_section})
    try:
        before = _produced(unskimmed)
    except ConfigError as error:
        raise ConfigError(f"in the fiducial_files, {error}") from None
    after = _produced(skims)
    if before and after and not math.isclose(before, after, rel_tol=_SAME_CROSS_SECTION):
        raise ConfigError(
            f"{piece.title}: its cross sections and luminosities give {after:.6g} events, and "
            f"those of its fiducial_files {before:.6g}. Give both the same."
        )
    return unskimmed


def _produced(tallies: Sequence[Tally]) -> float | None:
    """Count the events that the datasets stand for, before any cut, if that is known."""
    events = 0.0
    for tally in tallies:
        scale = tally.scale
        if scale.normalisation is None or scale.factor is None:
            return None
        events += scale.factor * scale.normalisation.sumw
    return events
