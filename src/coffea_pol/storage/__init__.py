"""Addresses, and the reading and writing of whole files, on a disk or on a server."""
