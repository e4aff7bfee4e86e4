"""A change of coordinates under which the posterior is close to a standard normal.

The sampler moves in `z`, and the model's coordinates are `x = warp(mean + scale * (factor @ z))`.
The affine map removes correlations. The warp, a monotone function of each coordinate, removes the
skew of parameters that lie near a constraint. Any such map leaves the posterior exact; a good one
only makes sampling faster.

With `p = (sqrt(4 + y^2) + y) / 2` and `n = 1 / p`, the smoothed positive and negative parts of `y`,

    warp(y) = c0 + c1 p - c2 n + c3 p^2 - c4 n^2,    c1, c2 > 0 and c3, c4 >= 0,

so each tail of `x` may be normal (a linear term) or exponential (a quadratic term).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import ndtri

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile
from ordmix.inference.kernels.programs import KernelCall, bind_kernel
from ordmix.inference.log_density import LogDensity, evaluate_log_density

MAX_DENSE_SIZE = 1_500  # coordinates; the factor's cost is quadratic per gradient, and cubic to fit
_DIFFERENCE_STEP = 1e-5
_MIN_INFORMATION = 0.1  # caps the standard deviation along a flat direction at about 3 logits
_MIN_WARP_SLOPE = 0.15  # in standard deviations of x; keeps a warp invertible beyond the draws
_WARP_GRID = np.linspace(-10.0, 10.0, 801)
_NO_FACTOR = np.empty((0, 0), np.float32)


class Preconditioner(NamedTuple):
    mean: FloatArray
    scale: FloatArray
    factor: np.ndarray  # the lower Cholesky factor of the correlations, in float32; may be empty
    warp: FloatArray | None = None  # (5, coordinate)

    def transform_points(self, z: FloatArray) -> FloatArray:
        """Map the rows of `z` to the model's coordinates."""
        y = self.mean + self.scale * (z @ self.factor.T.astype(float) if len(self.factor) else z)
        return y if self.warp is None else _warp_points(self.warp, y)[0]

    def whiten_points(self, x: FloatArray) -> FloatArray:
        """Map the rows of `x` to the sampler's coordinates, to the precision of `_WARP_GRID`."""
        y = x if self.warp is None else _invert_warp(self.warp, x)
        z = (y - self.mean) / self.scale
        return solve_triangular(self.factor, z.T, lower=True).T if len(self.factor) else z

    def transform_density(self, log_density: LogDensity) -> LogDensity:
        """Return the log density of `z`, up to a constant."""

        def bind_calls(z: FloatArray, z_gradient: FloatArray | None) -> list[KernelCall]:
            y, y_gradient, x, x_gradient, slope, curvature = np.zeros((6, len(z)))
            forward = [bind_kernel(_apply_affine, self.mean, self.scale, self.factor, z, y)]
            backward = [
                bind_kernel(_backpropagate_affine, self.scale, self.factor, y_gradient, z_gradient)
            ]
            if self.warp is None:
                x, x_gradient = y, y_gradient
            else:
                forward.append(bind_kernel(_apply_warp, self.warp, y, x, slope, curvature))
                backward.insert(
                    0, bind_kernel(_backpropagate_warp, slope, curvature, x_gradient, y_gradient)
                )
            if z_gradient is None:
                return forward + log_density(x, None)
            return forward + log_density(x, x_gradient) + backward

        return bind_calls


def build_diagonal_preconditioner(mean: FloatArray, scale: float) -> Preconditioner:
    return Preconditioner(mean, np.full(len(mean), scale), _NO_FACTOR)


def build_laplace_preconditioner(log_density: LogDensity, mode: FloatArray) -> Preconditioner:
    """Whiten by the Hessian at `mode`, from forward differences of the exact gradient."""
    points = mode + _DIFFERENCE_STEP * np.eye(len(mode) + 1, len(mode), k=-1)
    gradients = evaluate_log_density(log_density, points).gradients
    information = np.nan_to_num((gradients[0] - gradients[1:]) / _DIFFERENCE_STEP)
    values, vectors = np.linalg.eigh((information + information.T) / 2)
    return _factorize_covariance(
        mode, vectors / np.maximum(abs(values), _MIN_INFORMATION) @ vectors.T
    )


def estimate_preconditioner(
    previous: Preconditioner, draws: FloatArray, gradients: FloatArray
) -> Preconditioner:
    """Fit a preconditioner to posterior `draws` of `x`, and the `gradients` at them.

    A warp also bends linear dependence between coordinates, so it is kept only if it lowers the
    Fisher divergence from a standard normal.
    """
    deviations = np.maximum(draws.std(axis=0), 1e-8)
    scale = previous.scale if previous.warp is None and len(previous.factor) else deviations
    affine = _fit_affine(
        Preconditioner(draws.mean(axis=0), scale, previous.factor), draws, gradients
    )

    warp = _fit_warp(draws, deviations)
    y = _invert_warp(warp, draws)
    _, slope, curvature = _warp_points(warp, y)
    start = Preconditioner(y.mean(axis=0), np.ones(len(scale)), previous.factor)
    warped = _fit_affine(start, y, gradients * slope + curvature)
    return warped[0]._replace(warp=warp) if warped[1] < affine[1] else affine[0]


def _fit_affine(
    start: Preconditioner, draws: FloatArray, gradients: FloatArray
) -> tuple[Preconditioner, float]:
    """Minimise the Fisher divergence, E|z + gradient(z)|^2, and return it too.

    The optimal covariance is the geometric mean of the draws' covariance and the inverse of the
    gradients'. For a normal posterior it is exact once the draws span the space. A ridge keeps the
    shape of `start` in directions that the draws do not determine.
    """
    draw_count, size = draws.shape
    z, z_gradients = start.whiten_points(draws), gradients * start.scale
    ridge = max(0.05 * size / draw_count, 0.005)
    if not len(start.factor):
        variances = np.sqrt((z.var(axis=0) + ridge) / (z_gradients.var(axis=0) + ridge))
        shift, root = z.mean(axis=0) + variances * z_gradients.mean(axis=0), np.sqrt(variances)
        divergence = np.square((z - shift) / root + z_gradients * root).sum() / draw_count
        mean = start.transform_points(shift[None])[0]
        return Preconditioner(mean, start.scale * root, start.factor), float(divergence)

    z_gradients = z_gradients @ start.factor.astype(float)
    spread, information = (
        np.cov(a.T).reshape(size, size) + ridge * np.eye(size) for a in (z, z_gradients)
    )
    root = np.linalg.cholesky(information)
    values, vectors = np.linalg.eigh(root.T @ spread @ root)
    axes = solve_triangular(root.T, vectors * np.abs(values) ** 0.25)
    shift = z.mean(axis=0) + axes @ (z_gradients.mean(axis=0) @ axes)
    residuals = np.linalg.solve(axes, (z - shift).T).T + z_gradients @ axes
    axes = start.scale[:, None] * (start.factor @ axes)
    fitted = _factorize_covariance(start.transform_points(shift[None])[0], axes @ axes.T)
    return fitted, float(np.square(residuals).sum() / draw_count)


def _factorize_covariance(mean: FloatArray, covariance: FloatArray) -> Preconditioner:
    scale = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(scale, scale) + 1e-10 * np.eye(len(mean))
    return Preconditioner(
        mean, scale, np.linalg.cholesky(correlation).astype(np.float32, order="C")
    )


def _fit_warp(draws: FloatArray, deviations: FloatArray) -> FloatArray:
    """Regress each coordinate's sorted draws on normal quantiles, with non-negative terms."""
    quantiles = ndtri((np.arange(len(draws)) + 0.5) / len(draws))
    terms = np.eye(5)[:, 1:].copy()
    basis = _warp_points(terms, np.repeat(quantiles[:, None], 4, axis=1))[0]
    orthonormal, triangular = np.linalg.qr(basis - basis.mean(axis=0))
    min_slopes = _MIN_WARP_SLOPE * deviations
    targets = orthonormal.T @ (np.sort(draws, axis=0) - np.outer(quantiles, min_slopes))
    coefficients = np.column_stack([nnls(triangular, target)[0] for target in targets.T])
    coefficients[:2] += min_slopes
    return np.vstack([draws.mean(axis=0) - basis.mean(axis=0) @ coefficients, coefficients])


def _invert_warp(warp: FloatArray, x: FloatArray) -> FloatArray:
    grids = _warp_points(warp, np.repeat(_WARP_GRID[:, None], x.shape[1], axis=1))[0]
    pairs = zip(x.T, grids.T, strict=True)
    return np.column_stack([np.interp(values, grid, _WARP_GRID) for values, grid in pairs])


@jit_compile
def _warp_points(warp: FloatArray, y: FloatArray) -> FloatArray:
    """Return the outputs of `_apply_warp` for each row of `y`, as (3, point, coordinate)."""
    result = np.empty((3, *y.shape))
    for index in range(len(y)):
        _apply_warp(warp, y[index], result[0, index], result[1, index], result[2, index])
    return result


@jit_compile
def _apply_warp(
    warp: FloatArray, y: FloatArray, x: FloatArray, slope: FloatArray, curvature: FloatArray
) -> float:
    """Write x, dx/dy and the derivative of log(dx/dy). Return the log Jacobian."""
    for i in range(len(y)):
        root = math.sqrt(4.0 + y[i] * y[i])
        positive, negative = (root + y[i]) / 2, (root - y[i]) / 2
        linear_high, linear_low = warp[1, i] * positive, warp[2, i] * negative
        square_high, square_low = warp[3, i] * positive**2, warp[4, i] * negative**2
        x[i] = warp[0, i] + linear_high - linear_low + square_high - square_low
        rate = linear_high + linear_low + 2 * (square_high + square_low)
        slope[i] = rate / root
        bend = linear_high - linear_low + 4 * (square_high - square_low)
        curvature[i] = (bend / rate - y[i] / root) / root
    log_jacobian, product = 0.0, 1.0
    for i in range(len(y)):
        product *= slope[i]  # one logarithm serves many coordinates
        if not 1e-200 < product < 1e200:
            log_jacobian, product = log_jacobian + math.log(product), 1.0
    return log_jacobian + math.log(product)


@jit_compile
def _backpropagate_warp(
    slope: FloatArray, curvature: FloatArray, x_gradient: FloatArray, y_gradient: FloatArray
) -> None:
    for i in range(len(slope)):
        y_gradient[i] = x_gradient[i] * slope[i] + curvature[i]


@jit_compile
def _apply_affine(
    mean: FloatArray, scale: FloatArray, factor: np.ndarray, z: FloatArray, y: FloatArray
) -> None:
    for i in range(len(factor)):
        total = 0.0
        for j in range(np.uint64(i + 1)):
            total += factor[i, j] * z[j]
        y[i] = mean[i] + scale[i] * total
    for i in range(len(factor), len(z)):
        y[i] = mean[i] + scale[i] * z[i]


@jit_compile
def _backpropagate_affine(
    scale: FloatArray, factor: np.ndarray, y_gradient: FloatArray, z_gradient: FloatArray
) -> None:
    for i in range(len(factor)):
        weight, z_gradient[i] = scale[i] * y_gradient[i], 0.0
        for j in range(np.uint64(i + 1)):
            z_gradient[j] += factor[i, j] * weight
    for i in range(len(factor), len(scale)):
        z_gradient[i] = scale[i] * y_gradient[i]
