"""Fitting unordered classes: labels judge the fit, and without them a class must replicate."""
