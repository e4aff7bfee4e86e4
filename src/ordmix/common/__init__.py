"""Helpers that every layer uses: types, argument checks, limits, warnings and file writes."""
