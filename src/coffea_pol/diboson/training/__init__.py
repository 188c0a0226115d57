"""The spin-density network, and the labelled events from which models learn."""
