"""The model as a Combine datacard and its histograms."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import hist
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.templates.model import Model, Template, UpDown
from coffea_pol.templates.names import identifier

SHAPES = "shapes.root"


@dataclass(frozen=True)
class _Process:
    region: str
    name: str
    template: Template
    nominal: Array
    errors: Array
    shapes: dict[str, UpDown]
    subtracted: bool = False


def _process_name(template: Template) -> str:
    return template.strength.removeprefix("mu_") if template.strength else identifier(template.name)


def _processes(model: Model) -> Iterator[_Process]:
    """Combine sets negative bins to zero. So a template that has any is raised by a pedestal,
    which a second process takes away again.
    """
    error_shares = model.error_shares()
    for region, bins in model.regions.items():
        for template, errors in zip(model.templates, error_shares[:, bins], strict=True):
            nominal = template.nominal[bins]
            shapes = {k: (up[bins], down[bins]) for k, (up, down) in template.shapes.items()}
            every = np.array([nominal, *(side for pair in shapes.values() for side in pair)])
            if not every.any():
                continue
            channel, name = identifier(region), _process_name(template)
            if (every >= 0).all() and every.any(axis=1).all():
                yield _Process(channel, name, template, nominal, errors, shapes)
                continue
            # Enough for five standard deviations of every variation at once.
            lowest = nominal - 5 * np.abs(every - nominal).sum(axis=0)
            pedestal = 2 * np.maximum(-lowest, 0)
            raised = {k: (up + pedestal, down + pedestal) for k, (up, down) in shapes.items()}
            yield _Process(channel, name, template, nominal + pedestal, errors, raised)
            yield _Process(channel, f"{name}__pedestal", template, pedestal, 0 * errors, {}, True)


def _histogram(values: Array, variances: Array) -> hist.Hist:
    result = hist.Hist.new.Regular(len(values), 0, len(values), name="bin").Weight()
    result.view()[...] = np.column_stack([values, variances])
    return result


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _columns(model: Model, processes: list[_Process]) -> list[str]:
    # The first state is the signal, so that Combine's own parameter r is its strength.
    names = {p.name: p.template is model.templates[0] for p in processes}
    signals = [name for name, is_signal in names.items() if is_signal]
    others = [name for name in names if name not in signals]
    numbers = {name: n for n, name in enumerate([*signals, *others], 1 - len(signals))}
    rows = [
        ["bin", "", *(p.region for p in processes)],
        ["process", "", *(p.name for p in processes)],
        ["process", "", *(str(numbers[p.name]) for p in processes)],
        ["rate", "", *(f"{p.nominal.sum():.10g}" for p in processes)],
    ]
    for name in dict.fromkeys(name for p in processes for name in p.template.norms):
        factors = (p.template.norms.get(name) for p in processes)
        rows.append([name, "lnN", *(f"{k:.10g}" if k else "-" for k in factors)])
    for name in dict.fromkeys(name for p in processes for name in p.shapes):
        rows.append([name, "shape", *("1" if name in p.shapes else "-" for p in processes)])
    return _table(rows)


def _parameters(model: Model, processes: list[_Process]) -> list[str]:
    bounds = "[{:g},{:g}]".format(*STRENGTH_BOUNDS)
    lines = [
        f"{p.template.strength} rateParam {p.region} {p.name} 1 {bounds}"
        for p in processes
        if p.template.strength and p.template is not model.templates[0]
    ]
    if minus := [
        f"minus_one rateParam {p.region} {p.name} -1 [-2,0]" for p in processes if p.subtracted
    ]:
        lines += [*minus, "nuisance edit freeze minus_one"]
    # One parameter for each bin, signal included, whatever its number of events.
    return [*lines, "* autoMCStats 0 1 1"]


def datacard(model: Model, observed: Array) -> tuple[str, dict[str, hist.Hist]]:
    """The text, and the content of the file SHAPES."""
    processes = list(_processes(model))
    counts = {identifier(region): observed[bins] for region, bins in model.regions.items()}
    histograms = {f"{name}/data_obs/nominal": _histogram(n, n) for name, n in counts.items()}
    for p in processes:
        sides = {
            f"{k}{side}": h
            for k, pair in p.shapes.items()
            for side, h in zip(("Up", "Down"), pair, strict=True)
        }
        for name, values in {"nominal": p.nominal, **sides}.items():
            histograms[f"{p.region}/{p.name}/{name}"] = _histogram(values, p.errors**2)
    renamed = {identifier(r): r for r in model.regions} | {
        _process_name(t): t.name for t in model.templates
    }
    lines = [
        f"# ZZ polarisation templates. r is the strength of {model.templates[0].name}.",
        *(f"# {safe} is {json.dumps(name)}" for safe, name in renamed.items() if safe != name),
        "imax *",
        "jmax *",
        "kmax *",
        f"shapes * * {SHAPES} $CHANNEL/$PROCESS/nominal $CHANNEL/$PROCESS/$SYSTEMATIC",
        *_table([["bin", *counts], ["observation", *(f"{n.sum():.10g}" for n in counts.values())]]),
        *_columns(model, processes),
        *_parameters(model, processes),
    ]
    return "\n".join(lines) + "\n", histograms
