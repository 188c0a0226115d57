"""Our own events of two weak bosons that decay to leptons."""
