"""The expectations of a pyhf model, with their exact derivatives.

A sample's events in a bin are a product of three parts: its shape, which histosys modifiers shift;
its normalisation, from normsys, normfactor and lumi; and its bin factor, from staterror, shapesys
and shapefactor. The samples of each region are numbered from zero, and that number is their slot.
"""

import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.interpolation import NormsysFactors, even_weights
from coffea_pol.fit.slopes import SlopePattern


class _PlacedSample(NamedTuple):
    """A sample of one region, with the region's number and its bins among those of all regions."""

    nominal: Array
    modifiers: list[Mapping[str, Any]]
    region: int
    bins: slice
    slot: int


class _Samples:
    """The samples of a pyhf model, with the regions in the model's order.

    Attributes:
        config: The model's configuration.
        regions: The bins of each region.
        placed: Every sample of every region.
        slots: The largest number of samples in a region.
    """

    def __init__(self, model: Any) -> None:
        self.config = model.config
        channels = {channel["name"]: channel for channel in model.spec["channels"]}
        self.regions: list[slice] = list(self.config.channel_slices.values())
        self.placed = [
            _PlacedSample(
                np.array(content["data"], float), content["modifiers"], region, bins, slot
            )
            for region, (name, bins) in enumerate(self.config.channel_slices.items())
            for slot, content in enumerate(channels[name]["samples"])
        ]
        self.slots = 1 + max(sample.slot for sample in self.placed)

    def modifiers(self, *kinds: str) -> Iterator[tuple[_PlacedSample, Mapping[str, Any]]]:
        """Yield each modifier of these kinds, after its sample."""
        for sample in self.placed:
            for modifier in sample.modifiers:
                if modifier["type"] in kinds:
                    yield sample, modifier

    def parameters(self, *kinds: str) -> tuple[dict[str, int], Array]:
        """Number the modifiers of these kinds by name, and list the parameter of each."""
        names = [name for name, kind in self.config.modifiers if kind in kinds]
        indices = np.array([self.config.par_slice(name).start for name in names], int)
        return {name: number for number, name in enumerate(names)}, indices


class _HistosysShift(NamedTuple):
    """A histosys on one sample: half the difference of its sides, and the shift that they share."""

    sample: _PlacedSample
    parameter: int
    odd: Array
    even: Array

    def moved(self) -> Array:
        """List the region's bins that it moves."""
        return np.flatnonzero((self.odd != 0) | (self.even != 0))


def _shifts(samples: _Samples) -> tuple[list[_HistosysShift], list[_HistosysShift]]:
    """List the shifts of pulls that move several bins, and those of pulls that move only one."""
    shifts = []
    bins_by_parameter: dict[int, set[int]] = collections.defaultdict(set)
    for sample, modifier in samples.modifiers("histosys"):
        sides = modifier["data"]
        up, down = np.array([sides["hi_data"], sides["lo_data"]], float) - sample.nominal
        parameter = samples.config.par_slice(modifier["name"]).start
        shift = _HistosysShift(sample, parameter, odd=(up - down) / 2, even=(up + down) / 2)
        shifts.append(shift)
        if len(bins_by_parameter[parameter]) < 2:
            bins_by_parameter[parameter].update(sample.bins.start + shift.moved())
    wide = [shift for shift in shifts if len(bins_by_parameter[shift.parameter]) > 1]
    narrow = [shift for shift in shifts if len(bins_by_parameter[shift.parameter]) == 1]
    return wide, narrow


class _Shapes:
    """The samples' events before any factor. `parameters` lists the pulls that shift them."""

    def __init__(self, samples: _Samples, shifts: list[_HistosysShift]) -> None:
        self.parameters = np.unique(np.array([shift.parameter for shift in shifts], int))
        self._nominal = np.zeros((samples.config.nmaindata, samples.slots))
        for sample in samples.placed:
            self._nominal[sample.bins, sample.slot] = sample.nominal
        count = len(self.parameters)
        self._shifts = np.zeros((*self._nominal.shape, 2 * count))
        for sample, parameter, odd, even in shifts:
            number = self.parameters.searchsorted(parameter)
            self._shifts[sample.bins, sample.slot, number] = odd
            self._shifts[sample.bins, sample.slot, count + number] = even

    def at(self, parameters: Array) -> Array:
        """Compute the events, as (bins, slots)."""
        pulls = parameters[self.parameters]
        weights = np.concatenate([pulls, even_weights(pulls)[0]])
        shifts = self._shifts.reshape(self._nominal.size, len(weights)) @ weights
        return self._nominal + shifts.reshape(self._nominal.shape)

    def slopes(self, parameters: Array, others: Array) -> Array:
        """Differentiate each bin by the pulls, given the product of the `others` parts."""
        pulls = parameters[self.parameters]
        shifts = (others[:, None, :] @ self._shifts)[:, 0]
        odd, even = shifts[:, : len(pulls)], shifts[:, len(pulls) :]
        return odd + even * even_weights(pulls)[1]


class _BinShifts:
    """The pulls that each shift samples in a single bin, as the MC error of a negative bin does.

    Attributes:
        bins: For each use of such a pull on a sample, the bin.
        parameters: For each use, the pull.
    """

    def __init__(self, shifts: list[_HistosysShift]) -> None:
        uses = [(shift, number) for shift in shifts for number in shift.moved()]
        self.bins = np.array([shift.sample.bins.start + number for shift, number in uses], int)
        self.parameters = np.array([shift.parameter for shift, _ in uses], int)
        self._slots = np.array([shift.sample.slot for shift, _ in uses], int)
        self._odd = np.array([shift.odd[number] for shift, number in uses])
        self._even = np.array([shift.even[number] for shift, number in uses])

    def add_to(self, shape: Array, parameters: Array) -> None:
        """Shift the events, which are given as (bins, slots), in place."""
        if self.bins.size:
            pulls = parameters[self.parameters]
            shifts = self._odd * pulls + self._even * even_weights(pulls)[0]
            np.add.at(shape, (self.bins, self._slots), shifts)

    def slopes(self, parameters: Array, others: Array) -> Array:
        """Differentiate each use, given the product of the `others` parts."""
        if not self.bins.size:
            return np.zeros(0)
        of_shape = self._odd + self._even * even_weights(parameters[self.parameters])[1]
        return others[self.bins, self._slots] * of_shape


class _Normalisations:
    """The factors on whole samples. `parameters` lists the pulls and then the plain factors."""

    def __init__(self, samples: _Samples) -> None:
        self._regions = samples.regions
        self._region_sizes = [bins.stop - bins.start for bins in samples.regions]
        self._slots = samples.slots
        places = len(samples.regions) * samples.slots
        numbers, self._pulls = samples.parameters("normsys")
        up, down = np.ones((2, len(numbers), places))
        for sample, modifier in samples.modifiers("normsys"):
            place = numbers[modifier["name"]], sample.region * samples.slots + sample.slot
            up[place] = modifier["data"]["hi"]
            down[place] = modifier["data"]["lo"]
        self._normsys = NormsysFactors(up, down)
        numbers, self._plain = samples.parameters("normfactor", "lumi")
        self._is_scaled = np.zeros((len(numbers), places), bool)
        for sample, modifier in samples.modifiers("normfactor", "lumi"):
            place = numbers[modifier["name"]], sample.region * samples.slots + sample.slot
            self._is_scaled[place] = True
        self.parameters = np.concatenate([self._pulls, self._plain])

    def factors(self, parameters: Array) -> tuple[Array, Array]:
        """Give each parameter's factor on each slot of each region, and its derivative."""
        of_pulls, derivatives = self._normsys.at(parameters[self._pulls])
        plain = np.where(self._is_scaled, parameters[self._plain, None], 1)
        return np.concatenate([of_pulls, plain]), np.concatenate([derivatives, self._is_scaled])

    def product(self, factors: Array) -> Array:
        """Multiply the factors, as (bins, slots)."""
        by_region = factors.prod(axis=0).reshape(-1, self._slots)
        return np.repeat(by_region, self._region_sizes, axis=0)

    def slopes(self, factors: Array, derivatives: Array, others: Array) -> Array:
        """Differentiate each bin by the parameters, given the product of the `others` parts."""
        of_product = (derivatives * _products_of_the_rest(factors)).T
        by_region = of_product.reshape(len(self._regions), self._slots, len(factors))
        parts = [others[bins] @ by_region[region] for region, bins in enumerate(self._regions)]
        return np.concatenate(parts)


class _BinFactors:
    """The parameters that each multiply samples in single bins.

    Attributes:
        bins: For each use of such a parameter on a sample, the bin.
        parameters: For each use, the parameter.
    """

    def __init__(self, samples: _Samples) -> None:
        config = samples.config
        # A sample's first such modifier is in the first layer, and so on. −1 stands for none.
        layers: list[Array] = []
        shape = (config.nmaindata, samples.slots)
        for sample, indices in self._uses(samples):
            depth = sum(layer[sample.bins.start, sample.slot] >= 0 for layer in layers)
            if depth == len(layers):
                layers.append(np.full(shape, -1))
            layers[depth][sample.bins, sample.slot] = indices
        self._indices = np.array(layers, int).reshape(len(layers), *shape)
        self._is_used = self._indices >= 0
        self.bins = np.nonzero(self._is_used)[1]
        self.parameters = self._indices[self._is_used]

    @staticmethod
    def _uses(samples: _Samples) -> Iterator[tuple[_PlacedSample, Array]]:
        """Yield a sample with its bins' parameters, for each of its modifiers of single bins."""
        sizes_by_name: dict[str, dict[int, int]] = {}
        for sample, modifier in samples.modifiers("staterror", "shapesys", "shapefactor"):
            name = modifier["name"]
            own = samples.config.par_slice(name)
            size = sample.bins.stop - sample.bins.start
            sizes = sizes_by_name.setdefault(name, {})
            sizes[sample.region] = size
            # Regions share the parameters of a shapefactor, and have their own of a staterror.
            earlier = 0 if modifier["type"] == "shapefactor" else sum(sizes.values()) - size
            first = own.start + earlier
            if first + size > own.stop:
                raise FitError(
                    f"the {modifier['type']} {name} is shared by regions with different numbers "
                    "of bins. Give it another name in each."
                )
            yield sample, np.arange(first, first + size)

    def factors(self, parameters: Array) -> Array:
        """Give the factors, as (layers, bins, slots)."""
        return np.append(parameters, 1)[self._indices]

    def slopes(self, factors: Array, others: Array) -> Array:
        """Differentiate each use, given the product of the `others` parts."""
        return (others * _products_of_the_rest(factors))[self._is_used]


class _Parts(NamedTuple):
    """The three parts at one point, each as (bins, slots), and what their slopes need."""

    parameters: Array
    shape: Array
    normalisation: Array
    bin_factor: Array
    sample_factors: Array
    sample_derivatives: Array
    bin_factors: Array


class Expectation:
    """What a pyhf model's `expected_data` gives: the bins, and then the auxiliary measurements.

    Attributes:
        pattern: Which term depends on which parameter.
    """

    def __init__(self, model: Any) -> None:
        config = model.config
        samples = _Samples(model)
        wide_shifts, narrow_shifts = _shifts(samples)
        self._shapes = _Shapes(samples, wide_shifts)
        self._bin_shifts = _BinShifts(narrow_shifts)
        self._normalisations = _Normalisations(samples)
        self._bin_factors = _BinFactors(samples)
        self._constrained, self._constraint_slopes = _constraints(config)
        self._latest: _Parts | None = None
        terms = config.nmaindata + config.nauxdata
        wide = np.union1d(self._shapes.parameters, self._normalisations.parameters)
        self._shape_columns = np.searchsorted(wide, self._shapes.parameters)
        self._normalisation_columns = np.searchsorted(wide, self._normalisations.parameters)
        singles = self._bin_shifts, self._bin_factors
        auxiliary = np.arange(config.nmaindata, terms)
        self.pattern = SlopePattern(
            shape=(terms, config.npars),
            wide=wide,
            terms=np.concatenate([*(part.bins for part in singles), auxiliary]),
            parameters=np.concatenate([*(part.parameters for part in singles), self._constrained]),
        )

    def at(self, parameters: Array) -> Array:
        """Compute the expectation of each term."""
        parts = self._parts(parameters)
        events = np.einsum("bs,bs->b", parts.shape, parts.normalisation * parts.bin_factor)
        auxiliary = self._constraint_slopes * parts.parameters[self._constrained]
        return np.concatenate([events, auxiliary])

    def derivatives(self, parameters: Array) -> tuple[Array, Array]:
        """Differentiate the bins by the pattern's wide parameters, and give its single entries."""
        parts = self._parts(parameters)
        wide = np.zeros((len(parts.shape), len(self.pattern.wide)))
        on_shape = parts.normalisation * parts.bin_factor
        wide[:, self._shape_columns] = self._shapes.slopes(parts.parameters, on_shape)
        wide[:, self._normalisation_columns] += self._normalisations.slopes(
            parts.sample_factors, parts.sample_derivatives, parts.shape * parts.bin_factor
        )
        of_shifts = self._bin_shifts.slopes(parts.parameters, on_shape)
        of_factors = self._bin_factors.slopes(parts.bin_factors, parts.shape * parts.normalisation)
        return wide, np.concatenate([of_shifts, of_factors, self._constraint_slopes])

    def _parts(self, parameters: Array) -> _Parts:
        """Compute the parts, unless they were the last ones asked for, as they are in each step."""
        latest = self._latest
        if latest is not None and np.array_equal(latest.parameters, parameters):
            return latest
        parameters = np.array(parameters, float)
        sample_factors, sample_derivatives = self._normalisations.factors(parameters)
        bin_factors = self._bin_factors.factors(parameters)
        shape = self._shapes.at(parameters)
        self._bin_shifts.add_to(shape, parameters)
        parts = _Parts(
            parameters=parameters,
            shape=shape,
            normalisation=self._normalisations.product(sample_factors),
            bin_factor=bin_factors.prod(axis=0),
            sample_factors=sample_factors,
            sample_derivatives=sample_derivatives,
            bin_factors=bin_factors,
        )
        self._latest = parts
        return parts


def _constraints(config: Any) -> tuple[Array, Array]:
    """List each auxiliary measurement's parameter, and the factor that gives its expectation."""
    parameters: list[int] = []
    factors: list[float] = []
    for name in config.auxdata_order:
        constraint = config.param_set(name)
        own = config.par_slice(name)
        parameters.extend(range(own.start, own.stop))
        is_poisson = constraint.pdf_type == "poisson"
        factors.extend(constraint.factors if is_poisson else [1] * constraint.n_parameters)
    return np.array(parameters, int), np.array(factors, float)


def _products_of_the_rest(factors: Array) -> Array:
    """Give for each factor along the first axis the product of all the others."""
    if factors.all():
        return factors.prod(axis=0) / factors
    before, after = np.ones((2, *factors.shape))
    before[1:] = np.cumprod(factors[:-1], axis=0)
    after[:-1] = np.cumprod(factors[:0:-1], axis=0)[::-1]
    return before * after
