"""From the datasets' sums to those of each sample in each era, with the variations in place."""

import dataclasses
import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.running.tally import Tally
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.names import DATA, SIGNAL, identifier
from coffea_pol.templates.pieces import Piece, Role
from coffea_pol.templates.sources import own_name
from coffea_pol.templates.spec import NOMINAL
from coffea_pol.templates.sums import SampleSums, keeping_matrix
from coffea_pol.templates.variations import Place, Variation


@dataclass(frozen=True)
class EraSums:
    """The sums of one era. Its `sqrt_s` is None if its datasets are of several energies.

    `pieces` has the sums of each piece, before they were put together as samples.
    """

    name: str | None
    sqrt_s: float | None
    signals: dict[str, SampleSums]
    backgrounds: dict[str, SampleSums]
    data: SampleSums | None
    pieces: dict[Piece, SampleSums] = field(default_factory=dict)

    def binned(self, starts: Sequence[int]) -> "EraSums":
        """Join the cells into bins, each of which starts at one of these cells."""
        return dataclasses.replace(
            self,
            signals={name: sums.binned(starts) for name, sums in self.signals.items()},
            backgrounds={name: sums.binned(starts) for name, sums in self.backgrounds.items()},
            data=self.data and self.data.binned(starts),
            pieces={piece: sums.binned(starts) for piece, sums in self.pieces.items()},
        )


class Assembler:
    """Puts the pieces of a measurement together.

    Attributes:
        nuisances_of: By the name of each of the user's variations, the nuisances that it became.
        repeated: The variations of a hook's `Weights` that were left out, each with the
            configuration's variation that is the same.
        left_out: The samples of data of which a trial has read a part, which cannot be scaled.
    """

    def __init__(
        self,
        config: TemplateConfig,
        tallies: Mapping[Piece, Sequence[Tally]],
        unskimmed: Mapping[Piece, Sequence[Tally]],
        ready: Mapping[Piece, SampleSums],
    ) -> None:
        self._config = config
        self._tallies = tallies
        self.nuisances_of: dict[str, set[str]] = {}
        self.repeated: dict[str, str] = {}
        self._sums = dict(ready)
        for piece, of_piece in tallies.items():
            sums = self._added(piece, of_piece)
            if piece in unskimmed:
                whole = self._added(piece, unskimmed[piece])
                sums = dataclasses.replace(
                    sums, fiducial=whole.fiducial, fiducial_products=whole.fiducial_products
                )
            self._sums[piece] = sums
        self.left_out = {
            piece.sample
            for piece, of_piece in tallies.items()
            if piece.is_data and any(tally.is_cut_short for tally in of_piece)
        }
        for name, variation in config.variations.weights.items():
            if variation.up is None and name not in self.nuisances_of:
                raise ConfigError(
                    f"{name}: has no `up`, and no hook gives its samples a coffea Weights with a "
                    "variation of that name"
                )

    def era(self, name: str | None) -> EraSums:
        """Put together the samples of one era."""
        config = self._config
        pieces = {piece: sums for piece, sums in self._sums.items() if piece.era == name}
        signals = {signal: self._signal(signal, pieces) for signal in config.all_signals}
        nothing = np.zeros_like(signals[SIGNAL].total)
        backgrounds = {}
        for background in config.backgrounds:
            sums = self._whole_sample(background, pieces)
            backgrounds[background] = sums or SampleSums.of_histogram(nothing, nothing)
        of_signal = (self._tallies[piece] for piece in pieces if piece.sample == SIGNAL)
        energies = {energy for each in of_signal for t in each for energy in t.totals.sqrt_s}
        return EraSums(
            name=name,
            sqrt_s=energies.pop() if len(energies) == 1 else None,
            signals=signals,
            backgrounds=backgrounds,
            data=self._whole_sample(DATA, pieces),
            pieces=pieces,
        )

    def _added(self, piece: Piece, tallies: Sequence[Tally]) -> SampleSums:
        """Add a piece's datasets up, in expected events or, for data, in events."""
        parts = []
        for tally in tallies:
            tally.require_files()
            if not tally.totals.events_read:
                continue
            if not piece.is_data and tally.scale.factor is None:
                causes = " ".join(tally.scale.notes)
                raise ConfigError(f"{tally.name}: cannot be normalised. {causes}")
            scale = tally.scale.factor or 1
            if piece.role is Role.SUBTRACTED:
                scale = -scale
            sums = SampleSums.of_totals(tally.totals.collected["templates"], scale)
            place = piece.place(own_name(piece, tally.name))
            sums = self._as_configured(self._without_repeats(sums), place)
            parts.append(self._with_luminosity(sums, place))
        return _sum_of(piece.title, parts)

    def _without_repeats(self, sums: SampleSums) -> SampleSums:
        """Drop a variation of the hook's `Weights` that the configuration has by another name."""
        configured = self._config.variations.weights
        ups = {_name_in(key): each for key, each in sums.sums.items() if _is_weight(key, "up")}
        kept = dict(sums.sums)
        for name in ups.keys() - configured.keys():
            change = ups[name] - sums.sums[NOMINAL]
            for other in ups.keys() & configured.keys():
                difference = np.abs(ups[name] - ups[other]).sum()
                # A column in single precision differs by its rounding.
                if difference < 1e-3 * np.abs(change).sum():
                    self.repeated[name] = other
                    kept.pop(f"weights/{name}/up", None)
                    kept.pop(f"weights/{name}/down", None)
        return dataclasses.replace(sums, sums=kept)

    def _as_configured(self, sums: SampleSums, place: Place) -> SampleSums:
        """Limit each of the user's variations to its states, and give it its name at this place."""
        variations = {(table, name): each for table, name, each in self._config.variations.named()}

        def configured(by_variation: Mapping[str, Array]) -> dict[str, Array]:
            renamed = {}
            for key, varied in by_variation.items():
                variation = variations.get((key.partition("/")[0], _name_in(key)))
                if variation is None:
                    renamed[key] = varied
                else:
                    limited = self._of_states(variation, varied, by_variation[NOMINAL])
                    renamed[self._key_at(key, variation, place)] = limited
            return renamed

        return dataclasses.replace(
            sums, sums=configured(sums.sums), fiducial=configured(sums.fiducial)
        )

    def _of_states(self, variation: Variation, varied: Array, nominal: Array) -> Array:
        if not variation.states:
            return varied
        matrix = keeping_matrix(self._config.grouping.mask(variation.states))
        return nominal + (varied - nominal) @ matrix

    def _key_at(self, key: str, variation: Variation, place: Place) -> str:
        """Return the key of a variation's sums with its nuisance's name, and note that name."""
        name = _name_in(key)
        nuisance = variation.name_at(name, place)
        self.nuisances_of.setdefault(name, set()).add(identifier(nuisance))
        return f"{key.partition('/')[0]}/{nuisance}/{key.rpartition('/')[2]}"

    def _with_luminosity(self, sums: SampleSums, place: Place) -> SampleSums:
        """Add the parts of the luminosity's uncertainty that differ between datasets."""
        if not (sums.sums and self._config.is_simulated(place.sample)):
            return sums
        varied = dict(sums.sums)
        for name, part in self._config.variations.luminosity.items():
            factor = part.factor_at(place)
            if part.is_by_dataset and factor != 1:
                varied[self._key_at(f"weights/{name}/up", part, place)] = varied[NOMINAL] * factor
                varied[self._key_at(f"weights/{name}/down", part, place)] = varied[NOMINAL] / factor
        return dataclasses.replace(sums, sums=varied)

    def _signal(self, name: str, pieces: Mapping[Piece, SampleSums]) -> SampleSums:
        """Make a signal from its reweighted sample, or from its direct ones."""
        signal = self._config.all_signals[name]
        own = {piece: sums for piece, sums in pieces.items() if piece.sample == name}
        parts = [sums for piece, sums in own.items() if piece.role is Role.MAIN]
        if signal.uses_direct:
            # The reweighted sample gives what no direct one does, such as an interference.
            rest = ~self._config.grouping.mask(signal.direct)
            parts = [sums.keeping(rest) for sums in parts]
            parts += [sums for piece, sums in own.items() if piece.role is Role.DIRECT]
        return self._with_alternatives(_sum_of(name, parts), own)

    def _whole_sample(self, name: str, pieces: Mapping[Piece, SampleSums]) -> SampleSums | None:
        """Make a background or the data, or return None if the era has none."""
        own = {piece: sums for piece, sums in pieces.items() if piece.sample == name}
        parts = [sums for piece, sums in own.items() if piece.role is not Role.ALTERNATIVE]
        if name in self.left_out or not parts:
            return None
        return self._with_alternatives(_sum_of(name, parts), own)

    def _with_alternatives(self, sample: SampleSums, own: Mapping[Piece, SampleSums]) -> SampleSums:
        sums = dict(sample.sums)
        fiducial = dict(sample.fiducial)
        for piece, other in own.items():
            if piece.role is not Role.ALTERNATIVE:
                continue
            variation = self._config.variations.alternatives[piece.label]
            key = self._key_at(f"alternatives/{piece.label}/{piece.side}", variation, piece.place())
            sums[key] = self._of_states(variation, other.sums[NOMINAL], sums[NOMINAL])
            if fiducial and variation.theory:
                varied = other.fiducial[NOMINAL]
                fiducial[key] = self._of_states(variation, varied, fiducial[NOMINAL])
        return dataclasses.replace(sample, sums=sums, fiducial=fiducial)


def _name_in(key: str) -> str:
    """Return the name in a key of the form `table/name/side`."""
    return key.partition("/")[2].rpartition("/")[0]


def _is_weight(key: str, side: str) -> bool:
    return key.startswith("weights/") and key.endswith(f"/{side}")


def _sum_of(title: str, parts: Sequence[SampleSums]) -> SampleSums:
    if not parts:
        raise ConfigError(f"{title}: its files hold no events. Leave it out.")
    try:
        return functools.reduce(operator.add, parts)
    except ConfigError as error:
        raise ConfigError(f"{title}: {error}") from None
