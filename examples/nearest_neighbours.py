"""For patches of one photograph, find the most similar patch of another, which stays on the device.

The photographs ship with scikit-learn: china.jpg by danielbuechele and flower.jpg by vultilion, on Flickr,
both CC BY 2.0.
"""

import argparse
import time

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.metrics import pairwise_distances_argmin_min

import gemm_ext

QUERIES, BATCH = 2000, 500


def patches(name: str, count: int) -> NDArray[np.float32]:
    """Whole numbers around zero, so that float32 holds every distance exactly."""
    pixels = extract_patches_2d(load_sample_image(name), (8, 8), max_patches=count, random_state=0)
    return np.asarray(pixels, np.float32).reshape(len(pixels), -1) - 128


def main(size: int) -> None:
    database, queries = patches("china.jpg", size), patches("flower.jpg", QUERIES)
    resident = gemm_ext.to_device(database)
    half_norms = np.square(database).sum(1) / 2

    start = time.perf_counter()
    # The nearest x to q has the largest q.x - |x|^2 / 2.
    nearest = np.concatenate(
        [
            (np.asarray(batch @ resident.T) - half_norms).argmax(1)
            for batch in np.split(queries, QUERIES // BATCH)
        ]
    )
    seconds = time.perf_counter() - start
    print(f"{QUERIES} queries in {len(database)} patches on {resident.device.name}: {seconds:.2f} s")

    _, shortest = pairwise_distances_argmin_min(queries.astype(np.float64), database.astype(np.float64))
    found = np.square(queries - database[nearest]).sum(1)
    print(f"{np.sum(found == np.rint(shortest**2))} of {QUERIES} are as near as scikit-learn's in float64")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="patches to search; default: %(default)s")
    main(parser.parse_args().size)
