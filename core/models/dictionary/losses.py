"""From the first pass's sums to quadratic losses over all candidates."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.factorisation import inverse_root
from driftfit.core.loss import Block, Loss
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.models.dictionary.sums import Sums

# With fewer steps than this for each term, the instruments reproduce the forward integrals, noise and all.
_STEPS_AN_INSTRUMENT = 10


@dataclass(frozen=True)
class EstimatingEquations:
    """Estimating equations c - Aθ = 0 for some coefficients, with working variance G."""

    indices: Indices
    gram: Matrix
    design: Matrix
    target: Vector


def block_equations(
    layout: Layout, sums: Sums, states: range, indices: Indices, variances: Vector
) -> EstimatingEquations:
    """The equations of these states for these coefficients, each divided by its noise variance, and added."""
    size = len(indices)
    gram, design, target = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for state in states:
        equation, panel = layout.equations[state], layout.panel_of(state)
        own = equation.positions_of(indices)
        places = np.searchsorted(indices, equation.indices[own])
        gram[places[:, None], places] += sums.grams[panel][own[:, None], own] / variances[state]
        design[places[:, None], places] += sums.designs[panel][own[:, None], own] / variances[state]
        target[places] += sums.targets[panel][state - layout.panels[panel].equations.start, own] / variances[state]
    return EstimatingEquations(indices, gram, design, target)


class Quadratics:
    """½ (c - Aθ)ᵀ G⁻¹ (c - Aθ) for each block, to be scaled by the noise. Under Euler A = G, and this is (1.7)."""

    def __init__(self, layout: Layout, sums: Sums, candidates: Mask) -> None:
        self._layout, self._sums, self._candidates = layout, sums, candidates
        self._blocks: list[Block] = []
        if layout.is_joint:
            return
        hessian, targets = self._quadratic(sums.grams[0], sums.designs[0], sums.targets[0], sums.steps)
        restricted: dict[bytes, Matrix] = {np.ones(len(hessian), bool).tobytes(): hessian}
        for equation, target in zip(layout.equations, targets, strict=True):
            own = candidates[equation.indices]
            if own.tobytes() not in restricted:
                restricted[own.tobytes()] = hessian[np.ix_(own, own)]
            self._blocks.append(Block(equation.indices[own], restricted[own.tobytes()], target[own]))

    def loss(self, variances: Vector) -> Loss:
        steps = self._sums.steps
        if not self._layout.is_joint:
            pairs = zip(self._blocks, variances, strict=True)
            return [Block(block.indices, block.hessian, block.target, 1 / variance, steps) for block, variance in pairs]
        states = self._layout.blocks[0]
        system = block_equations(self._layout, self._sums, states, np.flatnonzero(self._candidates), variances)
        steps *= len(states)
        return [Block(system.indices, *self._quadratic(system.gram, system.design, system.target, steps), 1.0, steps)]

    def _quadratic(self, gram: Matrix, design: Matrix, targets: Matrix, steps: int) -> tuple[Matrix, Matrix]:
        if self._sums.designs[0] is self._sums.grams[0] or steps < _STEPS_AN_INSTRUMENT * len(gram):
            return gram, targets
        root = inverse_root(gram)
        whitened = root @ design
        return whitened.T @ whitened, targets @ root.T @ whitened
