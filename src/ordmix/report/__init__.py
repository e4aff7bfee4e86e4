"""Offline HTML pages and spreadsheets. Jinja loads only when a page is written."""
