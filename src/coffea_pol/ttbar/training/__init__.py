"""The recipes and trainers of the tt̄ models."""
