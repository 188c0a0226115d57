"""The names of the ZZ processes and channels, and the threshold."""

from coffea_pol.diboson.constants import M_Z

THRESHOLD = 2 * M_Z

QUARK_PAIR = "qqZZ"
# With the Higgs boson, and without it.
GLUON_FUSION = "ggZZ"
GLUON_CONTINUUM = "ggZZ_continuum"
GLUON_PROCESSES = (GLUON_FUSION, GLUON_CONTINUUM)
PROCESSES = (QUARK_PAIR, *GLUON_PROCESSES)

CHANNELS = ("2e2mu", "4e", "4mu")
