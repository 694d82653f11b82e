"""Closed forms, and the joint normal law of a linear record by brute force."""

import numpy as np
from scipy import linalg, stats

PLAIN = dict.fromkeys(
    ["jumps", "clustered_volatility", "season", "trend", "measurement_noise", "coloured_noise", "hidden_drivers"], False
)


def sde(drift, diffusion, **structure):
    return {"kind": "sde", "drift": {"x": drift}, "diffusion": {"x": diffusion}, "structure": PLAIN | structure}


def relaxing_law(before, steps, rate, mean, sigma):
    spread = sigma * np.sqrt(-np.expm1(-2 * rate * steps) / (2 * rate))
    return stats.norm(mean + (before - mean) * np.exp(-rate * steps), spread)


def square_root_law(before, step, rate, mean, sigma):
    scale = sigma**2 * -np.expm1(-rate * step) / (4 * rate)
    return stats.ncx2(4 * rate * mean / sigma**2, before * np.exp(-rate * step) / scale, scale=scale)


def square_root_path(rng, rows, step, rate, mean, sigma):
    path, scale = [mean], sigma**2 * -np.expm1(-rate * step) / (4 * rate)
    for _ in range(rows - 1):
        path.append(
            scale * rng.noncentral_chisquare(4 * rate * mean / sigma**2, path[-1] * np.exp(-rate * step) / scale)
        )
    return np.array(path)


def linear_part(result, states):
    """The matrix and the constants of a dictionary fit, and σσᵀ."""
    values = {each["name"]: each["estimate"] for each in result["coefficients"]}
    table = np.array([[values.get(f"{row}:{term}", 0) for term in (*states, "1")] for row in states], float)
    noise = np.zeros((len(states),) * 2)
    for each in result["noise"]["covariance"]:
        one, other = map(states.index, each["columns"])
        noise[one, other] = noise[other, one] = each["estimate"]
    return table[:, :-1], table[:, -1], noise


def joint_law(matrix, constants, noise, times, first_means, first_variances):
    """The mean and the covariance of all states at all times, row by row."""
    size, settled = len(matrix), linalg.solve_continuous_lyapunov(matrix, -noise)
    rest, moves = np.linalg.solve(matrix, -constants), [linalg.expm(matrix * each) for each in times - times[0]]
    own = [settled + each @ (np.diag(first_variances) - settled) @ each.T for each in moves]
    covariance = np.zeros((len(times), size, len(times), size))
    for early, late in zip(*np.triu_indices(len(times)), strict=True):
        covariance[late, :, early] = linalg.expm(matrix * (times[late] - times[early])) @ own[early]
        covariance[early, :, late] = covariance[late, :, early].T
    return np.concatenate([rest + each @ (first_means - rest) for each in moves]), covariance.reshape(
        size * len(times), -1
    )
