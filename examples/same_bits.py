"""Project images onto their principal components: method="exact" gives the same bits in any batch size.

A BLAS picks its order of summation by shape, so one image can get different bits alone and in company.
The digits ship with scikit-learn: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak,
from the UCI repository.
"""

import argparse
from functools import partial

import numpy as np
from sklearn.datasets import load_digits

import gemm_ext

BATCH_SIZES = (1, 7, 64)


def main(size: int) -> None:
    images = load_digits().data[:size].astype(np.float32)
    images -= images.mean(0)
    components = np.linalg.svd(images, full_matrices=False).Vh.T

    print(f"images, of {len(images)}, whose bits differ from those of one large batch:")
    for name, matmul in ("NumPy", np.matmul), ("exact", partial(gemm_ext.matmul, method="exact")):
        whole = matmul(images, components)
        for batch in BATCH_SIZES:
            parts = [matmul(images[i : i + batch], components) for i in range(0, len(images), batch)]
            differs = np.concatenate(parts).view(np.uint32) != whole.view(np.uint32)
            print(f"  {name}, in batches of {batch}: {differs.any(1).sum()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1797, help="images; default: all %(default)s")
    main(parser.parse_args().size)
