name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The CPU, wgpu on two versions of Mesa, and Metal's kernels on their stand-in. CUDA is built but not run.
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - run: PATH="$RUNNER_TEMP/bin:$PATH" .ci/run

  # Apple's own compilers and a real Metal device, though a virtual one without simdgroup_matrix.
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-14, macos-15] # before and after `mathMode` replaced `fastMathEnabled`
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: scripts/test --devices=cpu,metal --require=cpu --require=metal
      - run: .venv/bin/gemm-ext check
