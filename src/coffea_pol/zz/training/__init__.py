"""The recipes and trainers of the ZZ models."""
