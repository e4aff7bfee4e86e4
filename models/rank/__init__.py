"""Shojima's latent rank model."""
