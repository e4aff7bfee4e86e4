"""From a `FitState` to tables about the people, the items and the test."""
