"""`coffea-pol zz` and `coffea-pol ttbar`: from files to friends, histograms and a report."""

import hashlib
import importlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.plotting.report import render_report
from coffea_pol.running import results
from coffea_pol.running.executors import executor
from coffea_pol.running.files import InputFile, check_paths, stamps
from coffea_pol.running.friends import friend_names, join_parts
from coffea_pol.running.job import Job, open_inputs
from coffea_pol.running.normalisation import normalisation_of
from coffea_pol.running.options import processor_options
from coffea_pol.running.staging import scratch_folder


def run(
    analysis: Literal["zz", "ttbar"],
    files: Sequence[str | Path],
    output: str | Path,
    **options: Any,
) -> dict[str, Any]:
    """Process the files as one sample, write the outputs, and return the summary.

    `options` are those of `RunOptions` and the analysis's settings.
    """
    how, settings = processor_options(options)
    hook = settings["hook"]
    processor = importlib.import_module(f"coffea_pol.{analysis}").Processor(**settings)
    paths = [Path(file) for file in files]
    check_paths(paths)

    provenance = {
        "analysis": analysis,
        "configuration": json.loads(processor.analysis.settings.model_dump_json()),
        **processor.analysis.provenance(),
        "hook": {"name": hook.name, "sha256": hook.sha256} if hook else None,
        "versions": results.versions(),
    }
    fingerprint = _fingerprint({**provenance, "tree": how.tree, "n": how.generated_events}, paths)
    names = friend_names(paths)
    folder = results.OutputFolder(Path(output), names)
    folder.claim(paths, fingerprint, overwrite=how.overwrite)

    with scratch_folder(folder.path) as scratch:
        inputs = open_inputs(processor, paths, how.tree, scratch)
        job = Job(processor, inputs)
        with executor(how.executor, how.workers) as running:
            totals, parts = job.run(running, how.chunk_size, scratch)
        provenance |= {"sqrt_s": sorted(totals["sqrt_s"]), "level": min(totals["level"])}

        (scratch / results.FRIENDS).mkdir()
        for file, name, own in zip(inputs, names, parts, strict=True):
            origin = {**provenance, "input": str(file.path.resolve())}
            join_parts(own, scratch / results.FRIENDS / name, origin)
        summary = {
            "format_version": results.FORMAT_VERSION,
            **_summarise(processor, totals, inputs, names, how.generated_events),
            **provenance,
            "fingerprint": fingerprint,
        }
        results.write_histograms(scratch / results.HISTOGRAMS, totals["histograms"], provenance)
        page = render_report(processor.analysis, summary, totals["histograms"])
        (scratch / results.REPORT).write_text(page, "utf-8")
        (scratch / results.SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
        folder.publish(scratch)
    return summary


def _fingerprint(provenance: Mapping[str, Any], paths: Sequence[Path]) -> str:
    text = json.dumps([provenance, stamps(paths)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _summarise(
    processor: AnalysisProcessor,
    totals: Mapping[str, Any],
    inputs: Sequence[InputFile],
    names: Sequence[str],
    generated_events: int | None,
) -> dict[str, Any]:
    normalisation = normalisation_of(inputs, totals, generated_events)
    return {
        "events_read": totals["events_read"],
        "events_selected": totals["events_selected"],
        "sums_of_weights": {
            "generator": totals["generator_sumw"],
            "read": totals["cutflow"]["read"]["sumw"],
            "selected": {
                name: {key: sums[key] for key in ("sumw", "sumw2")}
                for name, sums in totals["sums"].items()
            },
        },
        "cutflow": totals["cutflow"],
        "status": totals["status"],
        "results": processor.analysis.results(totals["sums"], normalisation),
        "notes": sorted(totals["notes"]),
        "inputs": [
            {
                "path": str(file.path.resolve()),
                "events": file.entries,
                "friend": f"{results.FRIENDS}/{name}",
            }
            for file, name in zip(inputs, names, strict=True)
        ],
    }
