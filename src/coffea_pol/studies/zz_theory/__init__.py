"""The q q̄ → ZZ weights against the fixed-order predictions of arXiv:2505.09686."""
