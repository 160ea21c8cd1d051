"""A MkDocs hook that typesets mathematics as MathML, so that the site needs no network."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content: str, **_: object) -> str:
    """Replace each formula that the arithmatex extension marked."""
    display = {"span": "inline", "div": "block"}
    return FORMULA.sub(lambda m: convert(html.unescape(m[2]), display=display[m[1]]), content)
