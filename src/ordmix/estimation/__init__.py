"""From a model specification and responses to a `FitState`."""
