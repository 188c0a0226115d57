"""The files that a run over files and `merge` both end with."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from coffea_pol import registry
from coffea_pol.core.errors import InputError
from coffea_pol.report.pages import render_report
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

    def publish(self, folder: OutputFolder) -> dict[str, Any]:
        """Write the tallies, the histograms, the report and the summary. Return the summary."""
        analysis = registry.process_named(self.provenance["analysis"]).analysis_type()
        summary = results.summarise(analysis, self.tallies, self.provenance, self.provenances)

        def render(summary: Mapping[str, Any], scratch: Path) -> str:
            stored = vars(self) | {"tallies": [tally.to_dict() for tally in self.tallies]}
            (scratch / STATE).mkdir()
            (scratch / TALLIES).write_bytes(records.encode_state(stored))
            keys = (*self.provenance, "sqrt_s", "level")
            recorded = {key: summary[key] for key in keys if key in summary}
            results.write_histograms(scratch / HISTOGRAMS, self.tallies, recorded)
            histograms = {tally.name: results.scaled_histograms(tally) for tally in self.tallies}
            return render_report(analysis, summary, histograms)

        return folder.publish(summary, render)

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
                "write it, since 0.3.0."
            ) from None
