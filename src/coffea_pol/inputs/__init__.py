"""NanoAOD, flat tables and LHE, turned into leptons, jets, MET, truth and weights, in GeV."""
