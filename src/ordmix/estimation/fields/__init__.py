"""Fitting `Biclustering`: the search over fields, and the choice of both numbers."""
