"""`python -m gemm_ext` is the `gemm-ext` command."""

import sys

from gemm_ext.cli import main

if __name__ == "__main__":
    sys.exit(main())
