#!/bin/sh
# From simulation to cross sections in three eras, in the working folder.
set -eu
here=$(dirname "$0")
python "$here/samples.py"
coffea-pol templates "$here/measurement.toml" -o measurement --overwrite
coffea-pol fit measurement --unblind --overwrite
