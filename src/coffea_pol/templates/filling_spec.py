"""What a worker is to sum for one dataset."""

from typing import Any

import pydantic

from coffea_pol.core.config import Config
from coffea_pol.inputs.shifts import Shift
from coffea_pol.templates.coefficients import OwnValues
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.pieces import Piece, Role
from coffea_pol.templates.samples import KFactor, SimulatedConfig
from coffea_pol.templates.spec import Cuts, FiducialCuts
from coffea_pol.templates.states import components_of
from coffea_pol.templates.values import Factor
from coffea_pol.templates.variations import SIDES, Place, ScaleWeights, Variation, WeightVariation


class FilledRegion(Config):
    """The cuts of a region, and the columns along which its cells lie."""

    cuts: Cuts
    axes: tuple[str, ...]
    is_control: bool


class Cells(Config):
    """The cells of each region, and then the edges of each distribution that is only drawn."""

    grids: tuple[Grid, ...]
    distributions: dict[str, tuple[float, ...]] = pydantic.Field(default_factory=dict)

    @property
    def in_regions(self) -> int:
        """The number of the regions' cells."""
        return sum(grid.size for grid in self.grids)

    @property
    def size(self) -> int:
        """The number of all cells."""
        return self.in_regions + sum(len(edges) - 1 for edges in self.distributions.values())


class Filling(Config):
    """All that decides one dataset's sums. Without `cells` they are a pilot, to choose those.

    Attributes:
        measurement: Which of the process's measurements it is for.
        own_values: The signal's own coefficients, if those are measured.
        finds_own_values: Whether it is a first pass, for those alone.
        sqrt_s: The energy of the era, which the files must not contradict.
        fiducial: The generator-level cuts. Only the pieces of a signal have them.
        states: The components that a direct sample holds, of the signal's `process`.
        feature: The generator-level feature in which a signal is binned, at the `boundaries`.
        transfer_factor: The weight of a control sample's events.
        weights: The variations of the weight. One without an `up` is of the hook's `Weights`.
        other_weights: Whether to take the other variations of that object too.
        not_weights: The names, or patterns, of those that are then left out.
        shifts: The shifts of the momenta, by the keys of their sums.
    """

    measurement: str
    regions: dict[str, FilledRegion]
    own_values: OwnValues | None = None
    finds_own_values: bool = False
    cells: Cells | None = None
    sqrt_s: float | None = None
    fiducial: FiducialCuts | None = None
    states: tuple[str, ...] = ()
    process: str | None = None
    feature: str | None = None
    boundaries: tuple[float, ...] = ()
    k_factors: tuple[KFactor, ...] = ()
    transfer_factor: Factor | None = None
    method: bool = False
    scale: bool | ScaleWeights | None = False
    pdf: bool = False
    weights: dict[str, WeightVariation] = pydantic.Field(default_factory=dict)
    other_weights: bool = False
    not_weights: tuple[str, ...] = ()
    shifts: dict[str, Shift] = pydantic.Field(default_factory=dict)


def filling_of(config: TemplateConfig, piece: Piece, dataset: str | None = None) -> Filling:
    """Say what is to be summed for a piece's dataset, or for any of them, but for the cells."""
    regions = {
        name: FilledRegion(cuts=region.cuts, axes=region.axes, is_control=region.is_control)
        for name, region in config.all_regions.items()
    }
    values: dict[str, Any] = {"measurement": config.templating.measurement, "regions": regions}
    if piece.era is not None and "sqrt_s" not in piece.entry.settings:
        values["sqrt_s"] = config.eras[piece.era].sqrt_s
    if isinstance(piece.entry, SimulatedConfig):
        values["k_factors"] = piece.entry.k_factors
    if piece.sample in config.all_signals:
        values |= _of_signal(config, piece)
    background = config.backgrounds.get(piece.sample)
    if background and background.is_from_data and piece.role is not Role.ALTERNATIVE:
        values["transfer_factor"] = background.transfer_factor
        weights = _weights_at(config, piece.place(dataset))
        # A variation of all samples describes the simulation, and not the transfer factor.
        named = [name for name in weights if config.variations.weights[name].samples]
        values["weights"] = {name: weights[name] for name in named}
    elif _is_varied(config, piece):
        values |= _variations(config, piece, dataset)
    return Filling(**values)


def _of_signal(config: TemplateConfig, piece: Piece) -> dict[str, Any]:
    values: dict[str, Any] = {"fiducial": config.fiducial}
    if piece.role is Role.DIRECT:
        assert isinstance(piece.entry, SimulatedConfig)
        values["states"] = components_of(piece.label)
        values["process"] = piece.entry.process or config.all_signals[piece.sample].process
    if bins := config.generator_bins:
        values |= {"feature": bins.feature, "boundaries": bins.boundaries}
    return values


def _is_varied(config: TemplateConfig, piece: Piece) -> bool:
    """Tell whether a piece is simulation from which templates are made."""
    if piece.role is Role.DIRECT:
        return config.all_signals[piece.sample].uses_direct
    return piece.role is Role.MAIN and not piece.is_data


def _applies(config: TemplateConfig, variation: Variation, place: Place) -> bool:
    has_states = place.sample in config.all_signals
    return variation.applies_to(place) and (has_states or not variation.states)


def _weights_at(config: TemplateConfig, place: Place) -> dict[str, WeightVariation]:
    """Keep the weight variations that apply, without the keys that no sum depends on."""
    return {
        name: WeightVariation(
            up=each.up, down=each.down, replaces=each.replaces, theory=each.theory
        )
        for name, each in config.variations.weights.items()
        if _applies(config, each, place)
    }


def _variations(config: TemplateConfig, piece: Piece, dataset: str | None) -> dict[str, Any]:
    variations = config.variations
    place = piece.place(dataset)
    shifts = {
        f"momenta/{name}/{side}": getattr(variation, side)
        for name, variation in variations.momenta.items()
        for side in SIDES
        if _applies(config, variation, place) and getattr(variation, side)
    }
    values: dict[str, Any] = {
        "weights": _weights_at(config, place),
        "other_weights": True,
        "not_weights": (*variations.weights, *variations.ignore),
        "shifts": shifts,
    }
    signal = config.all_signals.get(piece.sample)
    if signal or config.backgrounds[piece.sample].theory:
        values |= {"scale": variations.scale, "pdf": bool(variations.pdf)}
    if signal and not signal.uses_direct:
        values["method"] = variations.method
    return values
