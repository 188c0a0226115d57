"""The files that a run over files and `merge` both end with."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from coffea_pol import registry
from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.core.errors import InputError
from coffea_pol.running import records, results
from coffea_pol.running.tally import Tally
from coffea_pol.storage.output_folder import OutputFolder, read_summary
from coffea_pol.storage.outputs import HISTOGRAMS, PLANNED, RECORDS, STATE, SUMMARY, TALLIES
from coffea_pol.storage.store import Store


@dataclasses.dataclass
class RunResult:
    """A whole run's sums, and how they were made.

    `provenances` and `methods` are by dataset. `shard` has the keys index, count, run and trial.
    """

    tallies: Sequence[Tally]
    provenance: Mapping[str, Any]
    provenances: Mapping[str, Mapping[str, Any]]
    methods: Mapping[str, Mapping[str, Any]]
    shard: Mapping[str, Any] | None = None

    @property
    def _analysis(self) -> type[AnyAnalysis]:
        return registry.process_named(self.provenance["analysis"]).analysis_type()

    def summary(self) -> dict[str, Any]:
        """Compute the run's results."""
        return results.summarise(self._analysis, self.tallies, self.provenance, self.provenances)

    def page(self, summary: Mapping[str, Any], *, each_dataset: bool = False) -> str:
        """Draw the report of this run's summary."""
        from coffea_pol.report.run_report import render_report  # which imports Matplotlib

        histograms = {tally.name: results.scaled_histograms(tally) for tally in self.tallies}
        simulated = {tally.name for tally in self.tallies if tally.totals.simulated}
        return render_report(
            self._analysis, summary, histograms, simulated, each_dataset=each_dataset
        )

    def publish(self, folder: OutputFolder, *, report: bool) -> dict[str, Any]:
        """Write the tallies, the histograms, any report and the summary. Return the summary."""

        def render(summary: Mapping[str, Any], scratch: Path) -> str | None:
            stored = vars(self) | {"tallies": [tally.to_dict() for tally in self.tallies]}
            (scratch / STATE).mkdir()
            (scratch / TALLIES).write_bytes(records.encode_state(stored))
            keys = (*self.provenance, "sqrt_s", "level")
            recorded = {key: summary[key] for key in keys if key in summary}
            results.write_histograms(scratch / HISTOGRAMS, self.tallies, recorded)
            return self.page(summary) if report else None

        return folder.publish(self.summary(), render)

    @classmethod
    def load(cls, store: Store) -> Self:
        """Read a finished run."""
        if not read_summary(store):
            if any(map(store.exists, (PLANNED, RECORDS, TALLIES))):
                raise InputError(f"{store.name}: its run has not finished")
            raise InputError(f"{store.name}: has no {SUMMARY} that can be read")
        stored = records.read_state(store, TALLIES) or {}
        try:
            del stored["format_version"]
            stored["tallies"] = [Tally.from_dict(tally) for tally in stored["tallies"]]
            return cls(**stored)
        except (KeyError, TypeError):
            raise InputError(
                f"{store.address.joined(TALLIES).name}: is missing or damaged. Runs and `merge` "
                "write it, since 0.3.0. `templates` and `fit` do not, and draw their own reports."
            ) from None
