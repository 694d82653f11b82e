"""What the pages share: one template environment, in which all text is escaped."""

import base64
import json
from importlib.metadata import version

import jinja2

from driftfit.core.wording import numbers
from driftfit.service.reports.plot import HALF, Plot

_MOST_SETTINGS_CHARACTERS = 50_000


def _image(plot: Plot) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plot.render()).decode()


def _settings(settings: object) -> str:
    return numbers.shortened(json.dumps(settings, indent=2, ensure_ascii=False), _MOST_SETTINGS_CHARACTERS)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("driftfit.service.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["half_width"] = HALF
_TEMPLATES.filters |= {
    "counted": numbers.counted,
    "image": _image,
    "number": numbers.number,
    "percent": numbers.percent,
    "settings": _settings,
    "shortened": numbers.shortened,
}


def render_page(template: str, **contents: object) -> str:
    return _TEMPLATES.get_template(template).render(contents, version=version("driftfit"))
