"""Products that NumPy does as they are, and halves by way of float32."""

import numpy as np

from gemm_ext.backends.cpu import stacks
from gemm_ext.view import HostArray

# A float32 sum this long is off by at most 2^-12 |A||B|, half of float16's unit roundoff.
LONGEST_SINGLE_SUM = 1 << 12


def multiply(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    if c.dtype != a.dtype:  # partial sums of halves, which NumPy would round
        multiply_widened(a, b, c, accumulate)
    elif accumulate:
        c += a @ b
    else:
        np.matmul(a, b, out=c)


def multiply_widened(a: HostArray, b: HostArray, c: HostArray, accumulate: bool) -> None:
    """Sums each panel of k in float32, and the panels in float64."""
    products = (
        x.astype(np.float32) @ y.astype(np.float32) for x, y in stacks.panels(a, b, LONGEST_SINGLE_SUM)
    )
    total = next(products)
    for product in products:
        total = total.astype(np.float64, copy=False)
        total += product
    if accumulate:
        c += total
    else:
        c[...] = total
