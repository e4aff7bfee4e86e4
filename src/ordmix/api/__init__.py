"""The objects that users call: signatures, docstrings and delegation to the layers below."""
