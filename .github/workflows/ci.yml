name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    # nvcc and no GPU: device code runs on the PTX interpreter.
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install -y git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2 # The lint gets actionlint with it.
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$PWD" && bash .ci/run
