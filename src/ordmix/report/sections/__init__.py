"""The sections of the report and of the page of people. `../registry.py` orders them."""
