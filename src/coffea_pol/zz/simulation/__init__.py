"""Our own leading-order ZZ → 4ℓ events, from quark pairs and from gluon fusion."""
