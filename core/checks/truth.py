"""How a fit compares with the values that were simulated."""

from collections.abc import Mapping

import numpy as np

from driftfit.core.result.fit import FitResult, TruthErrors


def truth_errors(result: FitResult, truth: Mapping[str, float]) -> TruthErrors:
    """Constants and baselines are outside the support, and so outside these figures."""
    support = set(result.support)
    found = {each.name: each for each in result.coefficients if each.name in support}
    constants = {each.name for each in result.coefficients} - support
    true = {name: value for name, value in truth.items() if value and name not in constants}
    false, missed = [name for name in found if name not in true], [name for name in true if name not in found]
    errors = np.array(
        [each.estimate - true.get(name, 0) for name, each in found.items()] + [true[name] for name in missed]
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
