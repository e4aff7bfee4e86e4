"""Read a file, a DataFrame or an array into a `RawTable`. No column has a role yet."""
