"""Our own leading-order dilepton tt̄ events."""
