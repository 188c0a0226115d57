"""What every model's training shares: recipes, the training loop, checkpoints and export."""
