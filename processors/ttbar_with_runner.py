"""Run the ready-made tt̄ processor on your own executor, with your own jets.

python processors/ttbar_with_runner.py FILE.root...
"""

import sys

from coffea import processor

from coffea_pol import ttbar


def central_jets(events):
    return events.Jet[abs(events.Jet.eta) < 2.1]


if __name__ == "__main__":
    analysis = ttbar.Processor(jets=central_jets, cuts={"lepton_pt_min": 25})
    runner = processor.Runner(processor.IterativeExecutor())
    totals = runner({"ttbar": sys.argv[1:]}, analysis, treename="Events")["ttbar"]
    for cut, step in totals["cutflow"].items():
        print(f"{cut:<24}{step['events']:>10}")
