"""Running an analysis over files, and storing what it gives."""
