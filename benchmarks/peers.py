"""Other libraries, called as their documentation suggests. Each gives the non-constant terms that it selects."""

import io
import re
from contextlib import redirect_stdout

import numpy as np
import pysindy
import SFI
from sklearn.linear_model import LassoCV

from benchmarks.systems import Case, links
from driftfit.core.arrays import Matrix


def adaptive_lasso_cv(case: Case) -> set[str]:
    """For each equation a cross-validated Lasso, and then another with weights from the first."""
    path, dt = _path(case)
    states, matrix = path[:-1], np.zeros((path.shape[1],) * 2)
    for row, slope in zip(matrix, np.diff(path, axis=0).T / dt, strict=True):
        sizes = np.abs(LassoCV(cv=5).fit(states, slope).coef_)
        if (kept := np.flatnonzero(sizes)).size:
            row[kept] = LassoCV(cv=5).fit(states[:, kept] * sizes[kept], slope).coef_
    return set(links(matrix))


def stlsq(case: Case) -> set[str]:
    """With forward differences, since its default ones lose mean reversion, and a threshold that suits the truth."""
    path, dt = _path(case)
    model = pysindy.SINDy(optimizer=pysindy.STLSQ(threshold=0.3), feature_library=pysindy.PolynomialLibrary(1))
    return set(links(model.fit(path[:-1], t=dt, x_dot=np.diff(path, axis=0) / dt).coefficients()[:, 1:]))


def stochastic_force_inference(case: Case, linear: bool) -> set[str]:
    """`linear` is its quick regression. Coarse steps need its other, parametric estimator."""
    (path, dt), names = _path(case), list(case.table)
    degree = case.request.get("model", {}).get("polynomial", 1)
    basis = SFI.bases.monomials_up_to(order=degree, dim=len(names), rank="vector")
    with redirect_stdout(io.StringIO()):
        inference = SFI.OverdampedLangevinInference(SFI.TrajectoryCollection.from_arrays(X=path, dt=dt))
        inference.compute_diffusion_constant()
        (inference.infer_force_linear if linear else inference.infer_force)(basis)
        inference.sparsify_force(criterion="PASTIS")
        inference.compute_force_error()
    found = set()
    for place in np.asarray(inference.force_support):
        term, _, state = basis.labels[place].rpartition("·e")
        term = re.sub(r"x(\d+)", lambda match: names[int(match[1])], term.strip("()")).replace("·", "*")
        found.add(f"{names[int(state)]}:{term}")
    return {name for name in found if not name.endswith(":1")}


def _path(case: Case) -> tuple[Matrix, float]:
    return np.column_stack(list(case.table.values())), case.request["data"]["dt"]
