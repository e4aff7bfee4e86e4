"""What is assumed: the table, the prior, the M-step and the PyMC model of each family."""
