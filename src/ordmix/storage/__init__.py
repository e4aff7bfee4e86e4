"""Saved files: a `FitState` to and from JSON and netCDF. `docs/formats.md` describes both."""
