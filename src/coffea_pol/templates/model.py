"""The statistical model: each template, with its strength and its nuisances."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.fit.variation_checks import NominalYields
from coffea_pol.templates.filling import NOMINAL
from coffea_pol.templates.names import identifier
from coffea_pol.templates.spec import Spec
from coffea_pol.templates.sums import SampleSums, grouping, prediction

SIGNAL, FIXED_PARTS = "signal", ("interference", "other")
_PDF_VARIANCE_KEPT, _MOST_PDF_NUISANCES = 0.99, 5
# Changes of a sample's templates, (bins, templates), at +1 and at −1 standard deviation.
UpDown = tuple[Array, Array]


@dataclass
class Template:
    """`norms` are the factors at +1σ, and `shapes` whole histograms at +1σ and −1σ."""

    name: str
    nominal: Array
    strength: str | None = None
    norms: dict[str, float] = field(default_factory=dict)
    shapes: dict[str, UpDown] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    """The regions' bins follow one another. `variance` is that of the whole prediction."""

    regions: dict[str, slice]
    templates: list[Template]
    variance: Array

    @property
    def expected(self) -> Array:
        return np.sum([template.nominal for template in self.templates], axis=0)

    def error_shares(self) -> Array:
        """(templates, bins), which a fitter adds in quadrature to the prediction's MC error.

        The states share their events, so that error is more than their own errors would add to.
        """
        sizes = np.abs([template.nominal for template in self.templates])
        return sizes * np.sqrt(self.variance) / np.linalg.norm(sizes, axis=0)


class Background(NamedTuple):
    sums: SampleSums
    uncertainty: float
    simulated: bool


def strength_name(state: str) -> str:
    return "mu_" + state.replace("+", "_")


def norm_name(template: str) -> str:
    return identifier(f"norm_{template}")


def signal_templates(signal: SampleSums, states: tuple[str, ...]) -> dict[str, Array]:
    """By variation, as (bins, templates). A theory variation keeps each state's fiducial σ."""
    groups = grouping(states)
    templates = {name: sums @ groups for name, sums in signal.sums.items()}
    # Interference and `other` are too small for ratios of their own, and follow the whole.
    fixed = np.column_stack([groups[:, : len(states)], *np.eye(len(groups))[[-1, -1]]])
    nominal = signal.fiducial[NOMINAL] @ fixed
    if not (nominal > 0).all():
        raise ConfigError("the signal has no cross section inside the fiducial cuts")
    for name, sums in signal.fiducial.items():
        varied = sums @ fixed
        # Dividing by a negative cross section would hide the mistake.
        if not (varied > 0).all():
            raise ConfigError(
                f"the variation {name.removeprefix('weights/')} gives a state of the signal a "
                "fiducial cross section that is negative or zero. Correct its weights, which must "
                "be factors on the nominal weight, or leave it out."
            )
        templates[name] = templates[name] * nominal / varied
    return templates


def envelope(changes: Array) -> UpDown:
    """Each bin's extremes among the members. The largest member says which of the two is `up`,
    so that a tilt stays a tilt.
    """
    high, low = np.maximum(changes.max(axis=0), 0), np.minimum(changes.min(axis=0), 0)
    rises = changes[np.square(changes).sum(axis=(1, 2)).argmax()] >= 0
    return np.where(rises, high, low), np.where(rises, low, high)


def _members(changes: Mapping[str, Array], kind: str) -> Array:
    return np.array([change for name, change in changes.items() if name.startswith(f"{kind}/")])


def _pdf_components(
    members: Mapping[str, Array], kind: str, expected: Array
) -> list[dict[str, UpDown]]:
    """The few combinations of the members that matter in these bins, for all samples alike."""
    if len({len(changes) for changes in members.values()}) > 1:
        raise ConfigError(f"the samples {' and '.join(members)} have different PDF sets")
    if kind == "replicas":
        members = {k: (m - m.mean(axis=0)) / np.sqrt(len(m) - 1) for k, m in members.items()}
    significance = np.concatenate(list(members.values()), axis=2) / np.sqrt(expected)[:, None]
    directions, sizes, _ = np.linalg.svd(significance.reshape(len(significance), -1), False)
    covered = np.cumsum(sizes**2)
    count = min(np.searchsorted(covered, _PDF_VARIANCE_KEPT * covered[-1]) + 1, _MOST_PDF_NUISANCES)
    components = []
    for direction in directions.T[:count]:
        signed = direction * np.sign(direction[np.abs(direction).argmax()])
        changes = {name: np.tensordot(signed, own, 1) for name, own in members.items()}
        components.append({name: (change, -change) for name, change in changes.items()})
    return components


def _nuisances(
    changes: Mapping[str, Mapping[str, Array]], pdf: str | None, expected: Array
) -> dict[str, dict[str, UpDown]]:
    """By nuisance and sample, from each sample's changes by variation."""
    found: dict[str, dict[str, UpDown]] = {}
    for sample, own in changes.items():
        if len(scales := _members(own, "scale")):
            found[identifier(f"scale_{sample}")] = {sample: envelope(scales)}
        for key in (name.removesuffix("/up") for name in own if name.endswith("/up")):
            up = own[f"{key}/up"]
            name = identifier(key.split("/", 1)[-1])
            found.setdefault(name, {})[sample] = up, own.get(f"{key}/down", -up)
    members = {sample: m for sample, own in changes.items() if len(m := _members(own, "pdf"))}
    if pdf and members:
        components = _pdf_components(members, pdf, expected)
        found |= {f"pdf_{n}": component for n, component in enumerate(components, 1)}
    return found


def build_model(
    spec: Spec,
    regions: Mapping[str, int],
    signal: SampleSums,
    backgrounds: Mapping[str, Background],
) -> Model:
    """`regions` gives each one's number of bins."""
    variations = spec.variations
    luminosity = {"luminosity": 1 + variations.luminosity} if variations.luminosity else {}

    def norms(name: str, uncertainty: float, *, simulated: bool = True) -> dict[str, float]:
        own = {norm_name(name): 1 + uncertainty} if uncertainty else {}
        return own | (luminosity if simulated else {})

    varied = {SIGNAL: signal_templates(signal, spec.states)}
    varied |= {name: dict(background.sums.sums) for name, background in backgrounds.items()}
    columns = iter(varied[SIGNAL][NOMINAL].T)
    templates = {
        SIGNAL: [
            *(Template(s, next(columns), strength_name(s), dict(luminosity)) for s in spec.states),
            *(
                Template(p, next(columns), None, norms(p, getattr(variations, p)))
                for p in FIXED_PARTS
            ),
        ]
    }
    for name, (sums, uncertainty, simulated) in backgrounds.items():
        templates[name] = [
            Template(name, sums.total, None, norms(name, uncertainty, simulated=simulated))
        ]

    expected, variance = prediction([signal, *(b.sums for b in backgrounds.values())])
    changes = {s: {name: t - own[NOMINAL] for name, t in own.items()} for s, own in varied.items()}
    for nuisance, of_samples in _nuisances(changes, variations.pdf, expected).items():
        for sample, (up, down) in of_samples.items():
            for template, rise, fall in zip(templates[sample], up.T, down.T, strict=True):
                if not np.allclose([rise, fall], 0, atol=1e-12 * expected.min()):
                    template.shapes[nuisance] = template.nominal + rise, template.nominal + fall
    ends = np.cumsum(list(regions.values())).tolist()
    slices = {
        name: slice(end - regions[name], end) for name, end in zip(regions, ends, strict=True)
    }
    model = Model(slices, [template for own in templates.values() for template in own], variance)
    _check_variations(model, regions, [template.name for template in templates[SIGNAL]])
    return model


def _check_variations(model: Model, regions: Mapping[str, int], signal: list[str]) -> None:
    """Raise ConfigError if a nuisance at ±1σ predicts an impossible number of events."""
    templates = {template.name: template.nominal for template in model.templates}
    nominal = NominalYields(templates, regions, signal, signed=FIXED_PARTS)
    for nuisance in dict.fromkeys(name for t in model.templates for name in t.shapes):
        shapes = {t.name: t.shapes[nuisance] for t in model.templates if nuisance in t.shapes}
        nominal.check(nuisance, "up", {name: up for name, (up, _) in shapes.items()})
        nominal.check(nuisance, "down", {name: down for name, (_, down) in shapes.items()})
