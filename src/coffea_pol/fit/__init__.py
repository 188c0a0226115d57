"""The profile-likelihood fit of a pyhf workspace."""
