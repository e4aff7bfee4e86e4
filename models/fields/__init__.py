"""Biclustering: items fall into fields, which share their answer probabilities."""
