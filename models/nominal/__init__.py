"""Unrestricted answer probabilities: latent classes, and nominal items in a mixture."""
