"""The largest inputs that are supported. `docs/inputs.md` lists them."""

MIB = 2**20

# In one event. The search for a candidate grows as the fourth power of the leptons.
ACCEPTED_LEPTONS = 64
ACCEPTED_JETS = 500
OBJECTS = 20_000

# The bins of all regions of a fit, and of one reference histogram.
FIT_BINS = 1000
REFERENCE_BINS = 10_000

# One event of a text file, and all that comes before its first.
EVENT_TEXT_BYTES = 8 * MIB
HEADER_TEXT_BYTES = 128 * MIB

# Files that are read whole.
CONFIGURATION_BYTES = MIB
YAML_BYTES = 16 * MIB
LIST_BYTES = 256 * MIB
CSV_BYTES = 1024 * MIB
REFERENCE_BYTES = 64 * MIB
MODEL_BYTES = 2048 * MIB

# The values of a fileset, with its aliases written out.
FILESET_VALUES = 20_000_000

# The seconds for which a server may be silent, unless the option `timeout` says otherwise.
DEFAULT_TIMEOUT = 120
