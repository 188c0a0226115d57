"""What the processes with two weak bosons share: amplitudes, labels, generator and network."""
