"""How a fit compares with the values that were simulated."""

from collections.abc import Collection, Mapping

import numpy as np

from driftfit.core.result.fit import FitResult, TruthErrors


def truth_errors(result: FitResult, truth: Mapping[str, float], constants: Collection[str]) -> TruthErrors:
    """False and missed terms are the support's; errors and coverage the best model's. Constants count in neither."""
    found = {each.name: each for each in result.coefficients if each.name not in constants}
    true, support = {name: value for name, value in truth.items() if value and name not in constants}, {*result.support}
    false, missed = (
        [name for name in result.support if name not in true],
        [name for name in true if name not in support],
    )
    errors = np.array(
        [each.estimate - true.get(name, 0) for name, each in found.items()]
        + [true[name] for name in true if name not in found]
    )
    covered = [each.ci is not None and each.ci[0] <= true.get(name, 0) <= each.ci[1] for name, each in found.items()]
    return TruthErrors(
        values=dict(truth),
        false_terms=false,
        missed_terms=missed,
        support_errors=len(false) + len(missed),
        l1_error=float(np.abs(errors).sum()),
        l2_error=float(np.linalg.norm(errors)),
        coverage=float(np.mean(covered)) if covered else None,
    )
