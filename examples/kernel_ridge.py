"""Learn to denoise a photograph by kernel ridge regression, with each product shown beside NumPy's.

The model maps a noisy patch to its clean centre pixel, through Gaussian kernels around some of the patches.
The photograph ships with scikit-learn: china.jpg, by danielbuechele on Flickr, CC BY 2.0.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

import gemm_ext

Matrix = NDArray[np.floating[Any]]

SIDE = 7
NOISE = 0.1  # standard deviation, for colours between 0 and 1
KERNEL_WIDTH = 8.0
RIDGE = 1e-6  # of the trace, which keeps it above float32's rounding at any size
PATCHES_PER_LANDMARK = 20
HELD_OUT = 2000


def timed(matmul: Callable[[Matrix, Matrix], Matrix], a: Matrix, b: Matrix) -> tuple[Matrix, str]:
    """The product, and a report of its time and of its relative error in the first rows."""
    matmul(a, b)  # the first call starts the device
    start = time.perf_counter()
    c = matmul(a, b)
    seconds = time.perf_counter() - start
    true = a[:32].astype(np.float64) @ b
    error = np.linalg.norm(c[:32] - true) / np.linalg.norm(true)
    return c, f"{seconds * 1e3:8.1f} ms, error {error:.1e}"


def product(name: str, a: Matrix, b: Matrix) -> Matrix:
    plan = gemm_ext.explain(a, b)
    c, report = timed(gemm_ext.matmul, a, b)
    print(f"{name}: {plan.problem}, on {plan.device.name} ({plan.device.description}) by {plan.algorithm}")
    print(f"  gemm_ext {report}\n  NumPy    {timed(np.matmul, a, b)[1]}", flush=True)
    return c


def gaussian_kernel(x: Matrix, landmarks: Matrix) -> Matrix:
    exponent = product("similarities", x, landmarks.T)
    exponent -= np.square(x).sum(1, keepdims=True) / 2
    exponent -= np.square(landmarks).sum(1) / 2
    exponent /= KERNEL_WIDTH
    return np.exp(exponent, out=exponent)


def decibels(error: Matrix) -> float:
    """The peak signal-to-noise ratio."""
    return float(-10 * np.log10(np.square(error).mean()))


def main(size: int) -> None:
    photograph = load_sample_image("china.jpg").astype(np.float32) / 255
    clean = extract_patches_2d(photograph, (SIDE, SIDE), max_patches=size + HELD_OUT, random_state=0)
    noisy = clean + NOISE * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    # Each patch's mean colour is taken out, so that the model has only texture to learn.
    mean = noisy.mean((1, 2), keepdims=True)
    x = (noisy - mean).reshape(len(clean), -1)
    y, noisy_y = ((patches - mean)[:, SIDE // 2, SIDE // 2] for patches in (clean, noisy))

    landmarks = x[HELD_OUT::PATCHES_PER_LANDMARK]
    features = gaussian_kernel(x, landmarks)
    held_out, training = features[:HELD_OUT], features[HELD_OUT:]
    gram = product("normal equations", training.T, training).astype(np.float64)
    gram[np.diag_indices_from(gram)] += RIDGE * np.trace(gram)
    weights = np.linalg.solve(gram, gemm_ext.matmul(training.T, y[HELD_OUT:]))

    before, after = (decibels(guess - y[:HELD_OUT]) for guess in (noisy_y[:HELD_OUT], held_out @ weights))
    print(f"PSNR on {HELD_OUT} held-out patches: {before:.1f} dB noisy, {after:.1f} dB denoised")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=40_000, help="training patches; default: %(default)s")
    main(parser.parse_args().size)
