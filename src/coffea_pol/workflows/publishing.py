"""The files that `zz`, `ttbar` and `merge` all end with."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from coffea_pol import registry
from coffea_pol.core.errors import InputError
from coffea_pol.report.pages import render_report
from coffea_pol.running import results, state
from coffea_pol.running.datasets import Scaling
from coffea_pol.running.output_folder import OutputFolder, earlier_summary
from coffea_pol.running.tally import Tally
from coffea_pol.storage.outputs import HISTOGRAMS, SUMMARY


@dataclasses.dataclass
class RunResult:
    """`provenances` and `methods` are by dataset. `shard` has index, count, run and trial."""

    tallies: Sequence[Tally]
    provenance: Mapping[str, Any]
    provenances: Mapping[str, Mapping[str, Any]]
    methods: Mapping[str, Mapping[str, Any]]
    shard: Mapping[str, Any] | None = None

    def publish(self, folder: OutputFolder) -> dict[str, Any]:
        analysis = registry.process_named(self.provenance["analysis"]).analysis_type()
        summary = results.summarise(analysis, self.tallies, self.provenance, self.provenances)

        def render(summary: Mapping[str, Any], finished: Path) -> str:
            tallies = [
                {f.name: getattr(tally, f.name) for f in dataclasses.fields(tally)}
                | {"scaling": tally.scaling.model_dump()}
                for tally in self.tallies
            ]
            saved = vars(self) | {"tallies": tallies}
            state.save(finished / state.FOLDER / state.TALLIES, saved, folder.scratch)
            recorded = {
                k: summary[k] for k in (*self.provenance, "sqrt_s", "level") if k in summary
            }
            results.write_histograms(finished / HISTOGRAMS, self.tallies, recorded)
            histograms = {tally.name: results.scaled_histograms(tally) for tally in self.tallies}
            return render_report(analysis, summary, histograms)

        return folder.publish(summary, render)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not earlier_summary(folder):
            unfinished = (folder / state.FOLDER).exists()
            cause = (
                "its run has not finished" if unfinished else f"has no {SUMMARY} that can be read"
            )
            raise InputError(f"{folder}: {cause}")
        saved = state.load(path := folder / state.FOLDER / state.TALLIES)
        try:
            assert saved is not None
            del saved["format_version"]
            tallies = [
                Tally(**t | {"scaling": Scaling.parse(t["scaling"])}) for t in saved["tallies"]
            ]
            saved["tallies"] = tallies
            return cls(**saved)
        except (AssertionError, KeyError, TypeError):
            raise InputError(
                f"{path}: is missing or damaged. `zz`, `ttbar` and `merge` write it, since 0.3.0."
            ) from None
