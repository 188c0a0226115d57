"""Argument parsing for `coffea-pol`."""
