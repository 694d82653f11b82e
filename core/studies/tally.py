"""From replicates, as they arrive, to the figures of a study."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from driftfit.core.result.study import Failure, Measure, Outcome, RecordLength, StudyPoint
from driftfit.core.studies import measures
from driftfit.core.studies.replicate import Replicate, Trial

_MOST_REASONS = 3
_NUMBER = re.compile(r"-?\d[\d.,]*(e[-+]?\d+)?")


class PointTally:
    """The replicates at one value of the sweep. It keeps a few numbers of each, however many terms they have."""

    def __init__(self, value: float, estimators: Sequence[str]) -> None:
        self._value = value
        self._tallies = [_EstimatorTally(label) for label in estimators]
        self._count = 0
        self._example: dict[str, float] = {}
        self._always_true: list[str] | None = None

    def add(self, replicate: Replicate) -> None:
        if (truth := replicate.truth) is not None:
            self._example = self._example if self._count else truth
            self._always_true = [
                name for name in (truth if self._always_true is None else self._always_true) if truth.get(name)
            ]
        for tally, trial in zip(self._tallies, replicate.trials, strict=True):
            tally.add(trial)
        self._count += 1

    def point(self) -> StudyPoint:
        outcomes = [tally.outcome(self._count, self._always_true or []) for tally in self._tallies]
        return StudyPoint(value=self._value, outcomes=outcomes, example_truth=self._example)


class _EstimatorTally:
    def __init__(self, label: str) -> None:
        self._label = label
        self._false: list[int] = []
        self._missed: list[int] = []
        self._l1: list[float] = []
        self._l2: list[float] = []
        self._reported: list[int] = []
        self._covered: list[int] = []
        self._no_interval: list[int] = []
        self._statistics: list[float] = []
        self._misses = Counter[str]()
        self._example: dict[str, float] | None = None
        self._reasons = Counter[str]()
        self._messages: dict[str, str] = {}

    def add(self, trial: Trial | str) -> None:
        if isinstance(trial, str):
            # Messages that differ only in their numbers, such as the time of a blow-up, are one reason.
            self._reasons[self._messages.setdefault(_NUMBER.sub("", trial), trial)] += 1
            return
        self._false.append(trial.false_terms)
        self._missed.append(len(trial.missed_terms))
        self._l1.append(trial.l1_error)
        self._l2.append(trial.l2_error)
        self._reported.append(trial.reported)
        self._covered.append(trial.covered)
        self._no_interval.append(trial.no_interval)
        self._misses.update(trial.missed_terms)
        if trial.statistic is not None:
            self._statistics.append(trial.statistic)
        if trial.estimates is not None:
            self._example = trial.estimates

    def outcome(self, replicates: int, terms: list[str]) -> Outcome:
        fits = len(self._false)
        errors = [false + missed for false, missed in zip(self._false, self._missed, strict=True)]
        return Outcome(
            estimator=self._label,
            succeeded=fits,
            failed=replicates - fits,
            failures=[Failure(message=text, count=count) for text, count in self._reasons.most_common(_MOST_REASONS)],
            support_errors=measures.average(errors),
            false_terms=measures.average(self._false),
            missed_terms=measures.average(self._missed),
            exact_support=measures.share(errors.count(0), replicates),
            all_true_terms=measures.share(self._missed.count(0), replicates),
            any_false_term=measures.share(fits - self._false.count(0), fits) if fits else None,
            l1_error=measures.average(self._l1),
            l2_error=measures.average(self._l2),
            coverage=measures.pooled_share(self._covered, self._reported),
            no_interval=measures.pooled_share(self._no_interval, self._reported),
            statistic=measures.statistic(self._statistics),
            detection={name: measures.share(fits - self._misses[name], replicates) for name in terms},
            example=self._example,
        )


def record_lengths(points: Sequence[StudyPoint], power: float) -> list[RecordLength]:
    def shortest(shares: Sequence[Measure | None]) -> float | None:
        enough = list(takewhile(lambda each: each is not None and each.mean >= power, reversed(shares)))
        return points[-len(enough)].value if enough else None

    return [
        RecordLength(
            estimator=outcomes[-1].estimator,
            terms={name: shortest([each.detection.get(name) for each in outcomes]) for name in outcomes[-1].detection},
            all_terms=shortest([each.all_true_terms for each in outcomes]),
        )
        for outcomes in zip(*(point.outcomes for point in points), strict=True)
    ]
