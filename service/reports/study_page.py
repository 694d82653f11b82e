"""The report of a study."""

import math
from collections.abc import Iterator

from driftfit.core.result.base import listing
from driftfit.core.result.study import Measure, StudyResult
from driftfit.core.wording.numbers import counted, number, percent
from driftfit.service.reports import study_plots
from driftfit.service.reports.page import render_page

# A difference of fewer Monte Carlo errors than this is not remarked on: many are compared at once.
_CLEAR = 3
_MANY_FALSE = 0.5


def study_report(result: StudyResult) -> str:
    """One HTML page that needs no script and no other file."""
    places = range(len(result.estimators))
    return render_page(
        "study.html",
        result=result,
        title=f"A study of {_subject(result)}",
        sweep=study_plots.SWEEPS[result.sweep],
        measures={name: title for name, (title, _) in study_plots.MEASURES.items()},
        findings=list(_findings(result)),
        limits=list(_limits(result)),
        warnings=list(_warnings(result)),
        measure_plots=[study_plots.measure(result, name) for name in study_plots.MEASURES],
        example_plots=[study_plots.estimates(result), *(study_plots.statistic(result, place) for place in places)],
        detection_plots=[study_plots.detection(result, place) for place in places],
    )


def _subject(result: StudyResult) -> str:
    if result.settings.get("fit"):
        return "a fitted model"
    match result.settings.get("simulation"):
        case {"preset": {"name": str(name)}}:
            return f"the preset {name}"
        case {"model": {"kind": str(kind)}}:
            return f"a simulated {kind} model"
    return "a simulated process"


def _findings(result: StudyResult) -> Iterator[str]:
    where = study_plots.point_name(result, -1)
    for each in result.points[-1].outcomes:
        if each.exact_support and each.support_errors:
            yield (
                f"At {where}, {each.estimator} finds exactly the true terms in {each.exact_support.mean:.0%} of the"
                f" records, with {each.support_errors.mean:.3g} support errors on average."
            )
    for place, length in enumerate(result.record_lengths):
        goal = f"{length.estimator} to find all true terms in {percent(result.power)} of the records"
        if length.all_terms is None:
            yield f"Even a horizon of {number(result.points[-1].value)} is too short for {goal}."
            continue
        there = next(point.outcomes[place] for point in result.points if point.value == length.all_terms)
        assert there.all_true_terms and there.false_terms
        false = f", with {there.false_terms.mean:.3g} false terms on average" * (there.false_terms.mean >= _MANY_FALSE)
        found = f"{there.all_true_terms.mean:.0%} ± {there.all_true_terms.mc_error:.0%}"
        yield f"A horizon of {number(length.all_terms)} is enough for {goal}: it did in {found}{false}."


def _limits(result: StudyResult) -> Iterator[str]:
    yield "The figures hold for the simulated process. Real data may break its assumptions."
    yield (
        f"Each figure is an average over at most {counted(result.replicates, 'record')}, so a share is uncertain by up"
        f" to {50 / math.sqrt(result.replicates):.2g} percentage points (one Monte Carlo error). A difference of under"
        " two such errors may be chance."
    )
    yield from result.notes


def _warnings(result: StudyResult) -> Iterator[str]:
    for place, estimator in enumerate(result.estimators):
        outcomes = {study_plots.point_name(result, i): point.outcomes[place] for i, point in enumerate(result.points)}
        if short := [where for where, each in outcomes.items() if _falls_short(each.coverage, result.level)]:
            declined = max((each.mean for where in short if (each := outcomes[where].no_interval)), default=0)
            yield f"The intervals of {estimator} cover less than {percent(result.level)} at {listing(short)}." + (
                f" Up to {declined:.0%} of its terms get no interval, which counts as a miss." * (declined >= 0.01)
            )
        if failed := sum(each.failed for each in outcomes.values()):
            reasons = dict.fromkeys(failure.message for each in outcomes.values() for failure in each.failures)
            yield (
                f"{estimator} gave no fit for {counted(failed, 'record')}, which its errors leave out"
                " and its shares of terms found count as misses. " + " ".join(list(reasons)[:2])
            )


def _falls_short(measure: Measure | None, level: float) -> bool:
    return bool(measure and measure.mc_error is not None and measure.mean + _CLEAR * measure.mc_error < level)
