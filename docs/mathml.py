"""A MkDocs hook that typesets mathematics as MathML, so that the site needs no network."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content: str, **_: object) -> str:
    """Replace each formula that the arithmatex extension marked."""
    return FORMULA.sub(_typeset, content)


def _typeset(match: re.Match[str]) -> str:
    formula = html.unescape(match[2])
    return convert(formula) if match[1] == "span" else f"<p>{convert(formula, display='block')}</p>"
