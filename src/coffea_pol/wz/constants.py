"""The names of the WZ process, its channels and its leptons."""

QUARK_PAIR = "qqWZ"
# The index of a channel is its number of muons.
CHANNELS = ("eee", "eemu", "emumu", "mumumu")
# The W's charged lepton, and then the Z's two.
LEPTONS = ("lw", "lplus", "lminus")
