"""Other libraries, called as their documentation suggests. Each gives the non-constant terms that it selects."""

import io
import re
import time
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pysindy
import SFI
from sklearn.linear_model import LassoCV

from benchmarks.systems import Case, links
from driftfit.core.arrays import Matrix

# In rows, and as shares of the least true coefficient.
_HALF_WIDTHS, _THRESHOLDS, _WINDOWS = (4, 8, 16, 32), (0.1, 0.2, 0.35, 0.5, 0.7, 0.9), 300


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


def weak_sindy(case: Case) -> dict[str, float]:
    """With the window and the threshold that come closest to the truth, which no user could pick."""
    runs, dt = case.table["run"], case.request["data"]["dt"]
    names = [name for name in case.table if name != "run"]
    paths = [np.column_stack([case.table[name][runs == run] for name in names]) for run in np.unique(runs)]
    times, monomials = dt * np.arange(len(paths[0])), pysindy.PolynomialLibrary(case.request["model"]["polynomial"])
    terms = [text.replace(" ", "*") for text in monomials.fit(paths[0]).get_feature_names(names)]
    fits = []
    for half_width in _HALF_WIDTHS:
        np.random.seed(0)  # It places its windows with NumPy's global generator.
        library = pysindy.WeakPDELibrary(monomials, spatiotemporal_grid=times, K=_WINDOWS, H_xt=half_width * dt)
        model = pysindy.SINDy(pysindy.STLSQ(threshold=0), library).fit(paths, t=[times] * len(paths))
        slopes = np.vstack([library.convert_u_dot_integral(path) for path in paths])
        for share in _THRESHOLDS:
            optimizer = pysindy.STLSQ(threshold=share * min(map(abs, case.truth.values())), alpha=1e-12)
            matrix = optimizer.fit(model.optimizer.Theta_, slopes).coef_
            fits.append({f"{names[i]}:{terms[j]}": matrix[i, j] for i, j in np.argwhere(matrix) if terms[j] != "1"})

    def distance(found: dict[str, float]) -> tuple[int, float]:
        errors = [found.get(name, 0) / value - 1 for name, value in case.truth.items()]
        return len(found.keys() ^ case.truth.keys()), float(np.linalg.norm(errors))

    return min(fits, key=distance)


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
    return _selected(inference, basis, names, names)


def underdamped_force_inference(case: Case) -> tuple[set[str], float]:
    """From positions alone, told the order. It also gives the seconds that `infer_force` took."""
    (path, dt), names = _path(case), list(case.table)
    degree = case.request.get("model", {}).get("polynomial", 1)
    basis = SFI.bases.monomials_up_to(order=degree, dim=len(names), include_v=True, rank="vector")
    with redirect_stdout(io.StringIO()):
        inference = SFI.UnderdampedLangevinInference(SFI.TrajectoryCollection.from_arrays(X=path, dt=dt))
        inference.compute_diffusion_constant()
        start = time.perf_counter()
        inference.infer_force(basis)
        seconds = time.perf_counter() - start
        inference.sparsify_force(criterion="PASTIS")
    return _selected(inference, basis, names, [f"{name}'" for name in names]), seconds


def _selected(inference: Any, basis: Any, names: list[str], equations: list[str]) -> set[str]:
    found = set()
    for place in np.asarray(inference.force_support):
        term, _, state = basis.labels[place].rpartition("·e")
        term = re.sub(r"([xv])(\d+)", lambda at: names[int(at[2])] + "'" * (at[1] == "v"), term.strip("()"))
        found.add(f"{equations[int(state)]}:{term.replace('·', '*')}")
    return {name for name in found if not name.endswith(":1")}


def _path(case: Case) -> tuple[Matrix, float]:
    return np.column_stack(list(case.table.values())), case.request["data"]["dt"]
