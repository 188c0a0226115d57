"""The range of a signal strength, in the workspaces that we write."""

# Below zero, so that an interval near zero keeps its meaning. pyhf's own are (0, 10).
STRENGTH_BOUNDS = (-10.0, 20.0)
