"""Our own leading-order q q̄ → ZZ → 4ℓ events."""
