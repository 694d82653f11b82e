"""Extensions that change the `Form` of a fit. Each reads the residuals of the settled pilot, whatever its loss.

The one that explains most is adopted, and the fit starts again. Each is adopted falsely in at most a `CHANCE` of
records.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from driftfit.core.sampling.form import Form
from driftfit.core.sampling.residuals import ResidualSeries


class HasResiduals(Protocol):
    @property
    def form(self) -> Form: ...
    @property
    def residual_series(self) -> ResidualSeries: ...
    @property
    def is_resolved(self) -> bool: ...
    @property
    def degree_in_use(self) -> int:
        """The highest among the fit's clear monomials."""

    @property
    def strength(self) -> float:
        """The squared size of the whole drift, in standard errors."""

    @property
    def error_share(self) -> float:
        """The most of a column's variance that a filter has put down to errors of measurement."""

    @property
    def unexplained(self) -> float: ...
    @property
    def clear_links(self) -> int: ...


@dataclass(frozen=True)
class Reform:
    name: str
    changes: Mapping[str, Any]
    """New values for fields of the form."""
    gain: float
    """About the fall in the deviance, by which rivals are ranked."""
    evidence: float | None
    """In squared standard errors. None where the request forces it."""
    holds: Callable[[HasResiduals], bool] = lambda pilot: True
    """Whether the new fit bears it out."""
    is_rival: bool = True
    """Whether it could explain what another has."""

    def applied(self, form: Form) -> Form:
        evidence = {} if self.evidence is None else {self.name: self.evidence}
        return replace(form, **self.changes, evidence=evidence | {**form.evidence})


Reformer = Callable[[Any], Reform | None]
"""Each reads a pilot through a protocol of its own."""


def leaves_mostly_errors(pilot: HasResiduals) -> bool:
    """Whether errors of measurement are over half of some column's residuals, as on a smooth run."""
    view = pilot.residual_series.views[0]
    left = np.nanmean((view.residuals * view.units) ** 2, axis=1) / view.states[: len(view.residuals)].var(axis=1)
    return bool(pilot.error_share > left.min() / 2)
