"""Give the columns of a `RawTable` their roles, check them and encode them as arrays."""
