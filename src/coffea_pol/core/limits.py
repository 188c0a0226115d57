"""The largest inputs that are supported. Anything beyond them is refused."""

MIB = 2**20

#: The leptons in one event's acceptance. The search for a candidate grows as their fourth power.
ACCEPTED_LEPTONS = 64
#: The jets in one event's acceptance.
ACCEPTED_JETS = 500
#: The objects of one collection in one event.
OBJECTS = 20_000

#: The bins of a fit, over all regions and eras.
FIT_BINS = 1000
#: The bins of one reference histogram.
REFERENCE_BINS = 10_000

#: One event of an LHE or `.ml` file, which itself may have any size.
EVENT_TEXT_BYTES = 8 * MIB
#: All that comes before such a file's first event.
HEADER_TEXT_BYTES = 128 * MIB

#: A TOML file.
CONFIGURATION_BYTES = MIB
#: A fileset in YAML.
YAML_BYTES = 16 * MIB
#: A text list of files, or a fileset in JSON.
LIST_BYTES = 256 * MIB
#: A CSV file, which is read whole.
CSV_BYTES = 1024 * MIB
#: A file of reference histograms.
REFERENCE_BYTES = 64 * MIB
#: A model.
MODEL_BYTES = 2048 * MIB

#: The values of a fileset, with its aliases written out.
FILESET_VALUES = 20_000_000

#: The seconds for which a server may be silent, unless the option `timeout` says otherwise.
DEFAULT_TIMEOUT = 120
