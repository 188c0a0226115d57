"""Add the polarisation columns to a coffea analysis, with its own leptons.

    python processors/zz_in_your_analysis.py FILE.root...

The files must be q q̄ → ZZ simulation, for example from `coffea-pol simulate zz -o zz.root`.
"""

import sys

import awkward as ak
import hist
from coffea import processor

from coffea_pol import zz


class LongitudinalShape(processor.ProcessorABC):
    def process(self, events):
        electrons = events.Electron[events.Electron.cutBased >= 2]
        muons = events.Muon[events.Muon.mediumId]
        events = zz.attach(events, electrons=electrons, muons=muons, process="qqZZ")
        events = events[events.ZZPol.status == 0]

        # ZZPol is the discriminant. GenZZPol is the weight that makes the sample polarised.
        shape = hist.Hist.new.StrCat(["LL", "TT"], name="state").Reg(10, 0, 0.5, name="r").Weight()
        for state in ("LL", "TT"):
            weight = events.genWeight * ak.fill_none(events.GenZZPol[state], 0)
            shape.fill(state=state, r=ak.drop_none(events.ZZPol.LL), weight=weight)
        return {"shape": shape}

    def postprocess(self, accumulator):
        return accumulator


if __name__ == "__main__":
    runner = processor.Runner(processor.IterativeExecutor())
    shape = runner({"ZZ": sys.argv[1:]}, LongitudinalShape(), treename="Events")["shape"]
    for state in ("LL", "TT"):
        values = shape[state, :].values()
        print(f"mean r_LL of {state} events: {values @ shape.axes['r'].centers / values.sum():.3f}")
