"""Sort people into ranks or clusters from their ordinal answers, and say how sure.

The names in `__init__.pyi` load on first use, so that a point fit never imports PyMC, ArviZ or
matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
