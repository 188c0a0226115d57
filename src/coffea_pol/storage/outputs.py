"""The names that every command's output folder uses."""

SUMMARY, REPORT, HISTOGRAMS, FIGURES = "summary.json", "report.html", "histograms.root", "figures"
