"""The names that every command's output folder uses."""

SUMMARY = "summary.json"
REPORT = "report.html"
HISTOGRAMS = "histograms.root"
FIGURES = "figures"
FRIENDS = "friends"
STATE = "state"
# One record for each finished input.
RECORDS = f"{STATE}/files"
# What `merge` adds up.
TALLIES = f"{STATE}/tallies.json"
# The friends that an unfinished run is to write, which makes them its own before they have records.
PLANNED = f"{STATE}/planned.json"
# Where a run is made that is to replace a finished one, which stays whole until the end.
REPLACEMENT = f"{STATE}/replacement"
