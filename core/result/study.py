"""The answer to a study request."""

from typing import Literal

from pydantic import JsonValue

from driftfit.core.result.base import Answer


class Measure(Answer):
    """An average over replicates: those that gave a fit, unless its field says otherwise."""

    mean: float
    mc_error: float | None
    """The Monte Carlo standard error of `mean`; null with one replicate."""
    std: float | None
    """The standard deviation between replicates."""


class Statistic(Measure):
    """Theorem 2.6's statistic: the summed error of the true terms, over its standard error on the true support.

    It tends to a standard normal where the theorem holds.
    """

    std_mc_error: float | None
    """The Monte Carlo standard error of `std`."""
    values: list[float]
    """One for each fit whose true terms could all be estimated."""


class Failure(Answer):
    """A reason for which replicates gave no fit."""

    message: str
    count: int


class Outcome(Answer):
    """How one estimator did at one value of the sweep. Measures are null where no replicate gave them."""

    estimator: str
    succeeded: int
    failed: int
    failures: list[Failure] = []
    """The commonest reasons."""
    support_errors: Measure | None = None
    """False plus missed terms."""
    false_terms: Measure | None = None
    missed_terms: Measure | None = None
    exact_support: Measure | None = None
    """The share of all replicates with neither. One that gave no fit counts against it."""
    all_true_terms: Measure | None = None
    """The share of all replicates that miss no true term. One that gave no fit counts against it."""
    any_false_term: Measure | None = None
    """The share of fits with a false term, which `alpha` bounds under `error_control`."""
    l1_error: Measure | None = None
    l2_error: Measure | None = None
    coverage: Measure | None = None
    """The share of reported terms whose interval holds the truth. A term without an interval is a miss."""
    no_interval: Measure | None = None
    """The share of reported terms for which the fit gave a reason in place of an interval."""
    statistic: Statistic | None = None
    detection: dict[str, Measure] = {}
    """For each term that is true in every replicate, the share of all replicates that find it."""
    example: dict[str, float] | None = None
    """The non-zero estimates of the first replicate."""


class StudyPoint(Answer):
    """One value of the sweep."""

    value: float
    outcomes: list[Outcome]
    """In the order of `estimators`."""
    example_truth: dict[str, float]
    """The first replicate's truth: every candidate in order, zeros too. Past 400 candidates, only the true terms."""


class RecordLength(Answer):
    """How long one must record for an estimator to find the true terms in the share `power` of records.

    Each length is the shortest in the sweep from which on that holds; null if the longest is too short.
    """

    estimator: str
    terms: dict[str, float | None]
    all_terms: float | None
    """For all true terms to be found in the same record."""


class StudyResult(Answer):
    """Errors against the truth, for each estimator at each value of the sweep."""

    sweep: Literal["horizon", "candidates", "dt"]
    """What varies. Without a sweep there is one point, at the simulation's horizon."""
    estimators: list[str]
    """Their labels."""
    replicates: int
    level: float
    power: float
    points: list[StudyPoint]
    record_lengths: list[RecordLength] = []
    """For a sweep over the horizon."""
    notes: list[str] = []
    """What the study assumes, and anything that limits it."""
    settings: dict[str, JsonValue]
    """Every default, as it was resolved."""
