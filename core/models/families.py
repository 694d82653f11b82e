"""The model families, by the `kind` that names them in a request."""

from collections.abc import Callable

from driftfit.core.models import dictionary, point_process, quadratic, sde
from driftfit.core.models.contract import Model, Task

FAMILIES: dict[str, Callable[[Task], Model]] = {
    "dictionary": dictionary.prepare,
    "sde": sde.prepare,
    "cox": point_process.prepare,
    "hawkes": point_process.prepare,
    "quadratic": quadratic.prepare,
}
