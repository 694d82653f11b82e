"""All that a fit decides by itself. An extension tests the latest pilot fit, and may propose a richer scheme.

Each has a file, with a protocol that says what it reads of a pilot. A family takes one up by listing it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from driftfit.core.sampling.scheme import Scheme

_Pilot = TypeVar("_Pilot")


@dataclass(frozen=True)
class Proposal:
    changes: Mapping[str, Any]
    """New values for fields of the scheme."""
    evidence: float = 0.0
    """In squared standard errors, where the change could explain what other extensions see. Otherwise zero."""
    is_worth_a_refit: bool = True
    """If not, it is adopted only along with one that is."""


@dataclass(frozen=True)
class Trial:
    """A richer scheme that is fitted beside the present one. The residuals only show that one of several may help."""

    changes: Mapping[str, Any]
    charge: float
    """By how much it must lower the deviance, over and above the charges for terms."""


Extension = Callable[[_Pilot], Proposal | None]
Trials = Callable[[_Pilot], Sequence[Trial]]


def extended(scheme: Scheme, proposals: Iterable[Proposal | None]) -> Scheme | None:
    """The scheme for the next round, or None if there is no need for one.

    Of rival explanations the best is adopted alone, and the rest are tested afresh after the refit. Changes that
    explain nothing are adopted together, since each refit is a pass over the record.
    """
    made = [each for each in proposals if each]
    if not any(each.is_worth_a_refit for each in made):
        return None
    best = max(made, key=lambda each: each.evidence)
    for each in [best] if best.evidence else made:
        scheme = replace(scheme, **each.changes)
    return scheme
