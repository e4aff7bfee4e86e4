"""How a latent rank model is estimated."""
