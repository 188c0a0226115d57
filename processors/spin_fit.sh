#!/bin/sh
# From simulation to D near the tt̄ threshold, in the working folder.
set -eu
coffea-pol simulate ttbar -o samples/ttbar.root -n 800000 --no-shower --seed 1 --overwrite
# 2/fb of the process's 88 pb stand in for the data.
coffea-pol simulate ttbar -o samples/ttbar_data.root -n 176000 --no-shower --seed 2 --overwrite
coffea-pol templates "$(dirname "$0")/spin_fit.toml" -o spin --overwrite
coffea-pol fit spin --unblind --overwrite
