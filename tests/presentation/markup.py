"""Extracting text from the generated HTML."""

import html
import re


def extract_text(markup):
    markup = re.sub(r"<style>.*?</style>|<wbr>|</?code>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def extract_section(markup, anchor):
    return re.search(rf'<section id="{anchor}">.*?</section>', markup, re.S)[0]


def extract_rows(markup):
    """Return the texts of the cells in each table row outside the headers."""
    rows = re.findall(r"(?<!<thead>)<tr[ >].*?</tr>", markup, re.S)
    return [[extract_text(cell) for cell in re.findall(r"<t[hd].*?</t[hd]>", row)] for row in rows]
