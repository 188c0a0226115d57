"""Write a templates folder with generator-level bins, eras, a control region and distributions."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from coffea_pol.fit.folder import FORMAT_VERSION

STATES = ["A", "B"]
BINS = ["m < 240", "m > 240"]
ERAS = {
    "early": {"luminosity": 60, "sqrt_s": 13000.0},
    "late": {"luminosity": 40, "sqrt_s": 13600.0},
}
# In fb at the first energy, by component and bin. X is fixed.
CROSS_SECTIONS = {"A": (2.0, 1.0), "B": (9.0, 7.0), "X": (0.3, 0.1)}
# The cross sections at the second energy over those at the first, in each bin.
RISE = (1.05, 1.10)
KAPPA = 1.2
EFFICIENCY = 0.6
# The share of a bin's events that is seen in the other one.
MIGRATING = 0.1
MASS_EDGES = [180, 200, 240, 300, 500]
CONTROL = "control"


def cross_section(component, number, sqrt_s):
    return CROSS_SECTIONS[component][number] * (RISE[number] if sqrt_s > 13000 else 1)


def produced(component, number, era):
    return cross_section(component, number, ERAS[era]["sqrt_s"]) * ERAS[era]["luminosity"]


def strength(component, number):
    return f"mu_{component}_{number + 1}" if component in STATES else None


class BinnedModel:
    """Each era has `channels` regions on either side of m = 240, with `cells` bins each."""

    def __init__(self, cells=4, channels=1, more_shapes=0):
        self.cells = cells
        self.places = {
            f"{f'c{channel}, ' if channels > 1 else ''}{name} ({era})": (era, number)
            for era in ERAS
            for channel in range(channels)
            for number, name in enumerate(BINS)
        }
        self.regions = {n: slice(i * cells, (i + 1) * cells) for i, n in enumerate(self.places)}
        self.regions[CONTROL] = slice(len(self.places) * cells, len(self.places) * cells + 1)
        self.templates = [
            self._signal(component, number, channels)
            for component in CROSS_SECTIONS
            for number in range(len(BINS))
        ]
        flat = np.append(np.full(len(self.places) * cells, 30 / cells / channels), 200)
        self.templates.append(self._template("fakes", flat, None, "k_fakes"))
        self.templates[-1].norms["transfer"] = dict.fromkeys(self.places, 1.15)
        rng = np.random.default_rng(1)
        for number in range(more_shapes):
            for template in self.templates:
                change = rng.normal(0, 0.01) * template.nominal * self._slope()
                template.shapes[f"shape_{number}"] = (
                    template.nominal + change,
                    template.nominal - change,
                )

    def _slope(self):
        return np.append(np.tile(np.linspace(-1, 1, self.cells), len(self.places)), 0)

    @staticmethod
    def _template(name, nominal, component, parameter):
        return SimpleNamespace(
            name=name, nominal=nominal, component=component, strength=parameter, norms={}, shapes={}
        )

    def _signal(self, component, number, channels):
        rising = np.linspace(0.1, 1, self.cells) ** 2
        shape = {"A": rising, "B": rising[::-1], "X": np.ones(self.cells)}[component]
        parts = []
        for era, seen in self.places.values():
            share = 1 - MIGRATING if seen == number else MIGRATING
            events = EFFICIENCY * share * produced(component, number, era) / channels
            parts.append(events * shape / shape.sum())
        nominal = np.append(np.concatenate(parts), 0)
        name = f"{component}, {BINS[number]}"
        template = self._template(name, nominal, component, strength(component, number))
        for era, factor in zip(ERAS, (1.02, 1.03), strict=True):
            regions = [name for name, place in self.places.items() if place[0] == era]
            template.norms[f"lumi_{era}"] = dict.fromkeys(regions, factor)
        if component == "X":
            template.norms["norm_X"] = dict.fromkeys(self.regions, KAPPA)
        if component == "B":
            tilt = 0.15 * nominal * self._slope()
            template.shapes["tilt"] = (nominal + tilt, nominal - tilt)
        return template

    def counts(self, **strengths):
        """The prediction in all bins, with these strengths in place of one."""
        return sum(strengths.get(each.strength, 1) * each.nominal for each in self.templates)

    def _channel(self, name, rebin, region, errors=None):
        samples = []
        for each in self.templates:
            modifiers = [(each.strength, "normfactor", None)] if each.strength else []
            for nuisance, factors in each.norms.items():
                if factor := factors.get(region):
                    modifiers.append((nuisance, "normsys", {"hi": factor, "lo": 1 / factor}))
            for nuisance, (up, down) in each.shapes.items():
                sides = {"hi_data": rebin(up), "lo_data": rebin(down)}
                modifiers.append((nuisance, "histosys", sides))
            if errors:
                modifiers.append((f"mc_{name}", "staterror", rebin(errors * each.nominal)))
            listed = [dict(zip(("name", "type", "data"), m, strict=True)) for m in modifiers]
            samples.append({"name": each.name, "data": rebin(each.nominal), "modifiers": listed})
        return {"name": name, "samples": samples}

    def workspace(self):
        channels = [
            self._channel(name, lambda values, bins=bins: values[bins].tolist(), name, 0.04)
            for name, bins in self.regions.items()
        ]
        strengths = [each.strength for each in self.templates if each.strength]
        parameters = [{"name": name, "bounds": [[-10, 20]]} for name in strengths]
        return {
            "version": "1.0.0",
            "channels": channels,
            "observations": [{"name": "none", "data": [0]}],
            "measurements": [{"name": "m", "config": {"poi": "mu_A_1", "parameters": parameters}}],
        }

    def in_mass(self, values, era):
        """An era's distribution of m. Each half of a region's bins falls into one bin of m."""
        histogram = np.zeros(4)
        for name, (its_era, seen) in self.places.items():
            if its_era == era:
                halves = np.array_split(values[self.regions[name]], 2)
                histogram[2 * seen : 2 * seen + 2] += [half.sum() for half in halves]
        return histogram.tolist()

    def distributions(self):
        channels = [
            self._channel(f"m {era}", lambda v, era=era: self.in_mass(v, era), region)
            for era, region in {era: name for name, (era, _) in self.places.items()}.items()
        ]
        variances = {channel["name"]: [1.0, 2.0, 3.0, 4.0] for channel in channels}
        return {"workspace": {"channels": channels}, "variances": variances}

    def _regions(self):
        cuts = [None, *np.linspace(0, 1, self.cells + 1)[1:-1], None]
        ranges = [[[cuts[index], cuts[index + 1]]] for index in range(self.cells)]
        return {
            name: {
                "bins": [[]] if name == CONTROL else ranges,
                "axes": [] if name == CONTROL else ["score"],
                "era": self.places.get(name, [None])[0],
                "control": name == CONTROL,
                "yields": {each.name: each.nominal[bins].sum() for each in self.templates},
                "largest_mc_error": 0.04,
            }
            for name, bins in self.regions.items()
        }

    def summary(self):
        terms = [
            {
                "component": component,
                "bin": name,
                "sqrt_s": ERAS[era]["sqrt_s"],
                "events": produced(component, number, era),
                "cross_section": cross_section(component, number, ERAS[era]["sqrt_s"]),
                "strength": strength(component, number),
                "norms": {} if component in STATES else {"norm_X": KAPPA},
            }
            for component in CROSS_SECTIONS
            for number, name in enumerate(BINS)
            for era in ERAS
        ]
        events = {c: sum(t["events"] for t in terms if t["component"] == c) for c in CROSS_SECTIONS}
        total = sum(events.values())
        regions = self._regions()
        migration = {
            name: {region: each["yields"][f"A, {name}"] for region, each in regions.items()}
            for name in BINS
        }
        mass = {"label": "$m$ [GeV]", "is_mathtext": True, "edges": MASS_EDGES}
        return {
            "format_version": FORMAT_VERSION,
            "kind": "templates",
            "title": "Shares",
            "luminosity": 100,
            "eras": ERAS,
            "axes": ["score"],
            "states": STATES,
            "strengths": {
                f"{state}, {name}": strength(state, number)
                for number, name in enumerate(BINS)
                for state in STATES
            },
            "fiducial": {c: {"fraction": n / total, "mc_error": 0} for c, n in events.items()},
            "fiducial_events": total,
            "fiducial_terms": terms,
            "fiducial_cuts": {"m_min": {"value": 180.0, "description": "The least mass <GeV>"}},
            "generator_bins": {
                "feature": "m",
                "boundaries": [240],
                "names": BINS,
                "state": "A",
                "migration": migration,
            },
            "normalisations": {"fakes": "k_fakes"},
            "sources": {"lumi_early": "luminosity", "lumi_late": "luminosity"},
            "signal_templates": {t.name: t.component for t in self.templates if t.component},
            "signed": [f"X, {name}" for name in BINS],
            "regions": regions,
            "distributions": {"m": {**mass, "channels": [f"m {era}" for era in ERAS]}},
            "cross_checks": {},
            "blind": True,
            "datasets": {},
            "notes": [],
        }

    def write(self, folder, counts, workspace=None):
        observed = {
            "regions": {name: counts[bins].tolist() for name, bins in self.regions.items()},
            "distributions": {f"m {era}": self.in_mass(counts, era) for era in ERAS},
        }
        contents = {
            "summary": self.summary(),
            "workspace": workspace or self.workspace(),
            "distributions": self.distributions(),
            "observed": observed,
        }
        Path(folder).mkdir(exist_ok=True)
        for name, content in contents.items():
            Path(folder, f"{name}.json").write_text(json.dumps(content))
        return folder
