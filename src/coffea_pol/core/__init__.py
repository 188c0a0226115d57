"""What every analysis shares. Imports nothing else from the package."""
