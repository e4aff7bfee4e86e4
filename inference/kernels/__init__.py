"""The compiled E-step and the numerical helpers that it is built from."""
