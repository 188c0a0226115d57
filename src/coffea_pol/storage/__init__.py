"""Addresses, and the reading and writing of whole files."""
