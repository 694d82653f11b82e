"""Rules that integrate over one step from the values at its start and at the rows after it."""

import numpy as np
from scipy import special

from driftfit.core.arrays import Indices, Matrix, Vector, compiled

# Crowded nodes after a long step give wild weights. The equally spaced rule of order 10 has 13 here.
_WILDEST = 1.3


@compiled
def forward_weights(spans: Vector, count: int, order: int) -> Matrix:
    """Weights wₖ (order × `count`) with ∫ f over step t ≈ Σₖ wₖ f(row t + k), exact to degree `order` - 1.

    `spans` holds the steps, with zero for a break, and reaches `order` - 1 past `count`. Before a break the rule has
    fewer nodes. With equal steps these are the Adams-Moulton weights, read backwards.
    """
    weights = np.zeros((order, count))
    rule, nodes, divided, product = np.zeros(order), np.zeros(order), np.zeros(order), np.zeros(order + 1)
    unchanged = 0
    for t in range(-order + 1, count):
        newest = t + order - 1
        unchanged = unchanged + 1 if newest > 0 and spans[newest] == spans[newest - 1] else 0
        if t < 0 or spans[t] == 0:
            continue
        if t == 0 or unchanged < order:
            # Newton's form, on a step of length one: each further node adds a divided difference times ∫ Π (s - node).
            rule[:], product[:] = 0.0, 0.0
            rule[0], divided[0], product[0] = 1.0, 1.0, 1.0
            for k in range(1, order):
                if spans[t + k - 1] == 0:
                    break
                nodes[k] = nodes[k - 1] + spans[t + k - 1] / spans[t]
                area = 0.0
                for power in range(k, -1, -1):
                    product[power] = (product[power - 1] if power else 0.0) - nodes[k - 1] * product[power]
                    area += product[power] / (power + 1)
                divided[k] = 1.0
                for j in range(k):
                    divided[j] /= nodes[j] - nodes[k]
                    divided[k] /= nodes[k] - nodes[j]
                total = 0.0
                for j in range(k + 1):
                    total += abs(rule[j] + area * divided[j])
                if not total <= _WILDEST * (k + 2):
                    break
                for j in range(k + 1):
                    rule[j] += area * divided[j]
        for k in range(order):
            weights[k, t] = rule[k] * spans[t]
    return weights


def decay_error(order: int, persistence: float) -> float:
    """The rule's relative error on an exponential of which this share is left after a step."""
    rule = forward_weights(np.ones(order), 1, order)[:, 0] @ persistence ** np.arange(order)
    return float(abs(special.exprel(np.log(persistence)) / rule - 1))


@compiled
def integrate(values: Vector, weights: Matrix, changes: Indices, out: Vector) -> None:
    """out[t] = Σₖ weights[k, t] · values[t + k], except that the last values are the ends of the steps in `changes`."""
    first = weights[0]
    for t in range(len(out)):
        out[t] = first[t] * values[t]
    for k in range(1, len(weights)):
        row, ahead = weights[k], values[k:]
        for t in range(len(out)):
            out[t] += row[t] * ahead[t]
    for place, t in enumerate(changes):
        if 0 <= t < len(out) and len(weights) > 1:
            out[t] += weights[1, t] * (values[place - len(changes)] - values[t + 1])
