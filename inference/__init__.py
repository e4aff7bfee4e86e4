"""How a mixture is fitted: the sweep, EM, the search, the SOM and NUTS. Imports no model."""
