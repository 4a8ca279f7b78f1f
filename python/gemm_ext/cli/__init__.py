"""The `gemm-ext` command."""
