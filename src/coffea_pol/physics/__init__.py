"""Four-vectors, particles, parton densities and resolutions, which every process uses."""
