"""The study of the tt̄ paper: every pairing method on the same events."""
