"""The papers' models, reference numbers, tables and figures."""
