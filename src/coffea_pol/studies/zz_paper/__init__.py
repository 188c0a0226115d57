"""The study of the ZZ paper: labels, models and direct simulations side by side."""
