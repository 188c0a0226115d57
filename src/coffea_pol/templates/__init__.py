"""From a process's events to a pyhf workspace and a datacard."""
