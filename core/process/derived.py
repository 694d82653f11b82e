"""Formulas of coefficients, whose names hold colons."""

import re

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, parse

_QUOTED = "`[^`]+`"
_WORD = rf"(?:{_QUOTED}|[^\W\d]\w*'?)"
_NAME = re.compile(rf"(?P<bare>(?:var\({_WORD}\)|{_WORD}):(?:1\b|{_WORD}(?:\[-\d+\])?)|sigma\({_WORD}\))|{_QUOTED}")


def derived_formula(text: str) -> Formula:
    """A name such as `y:x` or `sigma(x)` may stand bare. One with a product or a power needs backticks."""
    names: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        if not match["bare"]:
            return match[0]
        if ":" in match[0] and text[match.end() :].startswith(("^", "**")):
            raise InputError(
                f"In `derived`, a power after {match[0]} may belong to the term or to the coefficient."
                f" Write `{match[0]}^2` in backticks for the first, and ({match[0]})^2 for the second."
            )
        # A name in backticks cannot hold any.
        names[symbol := match[0].replace("`", '"')] = match[0]
        return f"`{symbol}`"

    return Formula(parse(_NAME.sub(placeholder, text)).substitute(names).tree, text)
