"""The examples in the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def code_blocks(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.S | re.M)
    assert blocks, f"{page} has no {language} example"
    return blocks


def run_python(page):
    """Runs a page's examples one after another, as a reader would, and returns their variables."""
    variables = {}
    for block in code_blocks(page, "python"):
        exec(block, variables)
    return variables
