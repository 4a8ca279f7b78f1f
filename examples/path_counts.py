"""Count the paths of 16 steps between all pairs of nodes of a graph: exactly, where float64 cannot.

Each handwritten digit points to the 15 most like it, and a path may visit a node again. The digits ship with
scikit-learn: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI repository).
"""

import argparse
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

import gemm_ext

NEIGHBOURS, SQUARINGS = 15, 4  # 15^16 paths leave each node, which int64 just holds
STEPS = 2**SQUARINGS


def main(size: int) -> None:
    edges = kneighbors_graph(load_digits().data[:size], NEIGHBOURS).toarray().astype(np.int64)

    start = time.perf_counter()
    power = gemm_ext.to_device(edges)
    for _ in range(SQUARINGS):
        power = power @ power
    counts = np.asarray(power)
    print(f"{len(edges)} nodes on {power.device.name}: {time.perf_counter() - start:.2f} s")
    print(f"up to {counts.max()} paths of {STEPS} steps join two nodes")

    # NumPy's integer product is too slow for all of it, but can follow a few nodes step by step.
    some = edges[:8]
    for _ in range(STEPS - 1):
        some = some @ edges
    rounded = np.linalg.matrix_power(edges.astype(np.float64), STEPS).astype(np.int64)
    print(f"wrong counts from the first {len(some)} nodes, of {some.size}:")
    print(f"  gemm_ext in int64: {np.sum(counts[: len(some)] != some)}")
    print(f"  NumPy in float64: {np.sum(rounded[: len(some)] != some)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1797, help="nodes, from 16; default: all %(default)s")
    main(parser.parse_args().size)
