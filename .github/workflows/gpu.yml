name: GPU
# Never on pull requests, which would run a stranger's code on the runner.
on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 6"
  workflow_dispatch:
permissions:
  contents: read
concurrency: gpu # One at a time, or they would spoil each other's timings.
jobs:
  gpu:
    # The repository's variable has the runner's label. Without one the job would wait in vain.
    if: vars.LOWPREC_GPU_RUNNER != ''
    runs-on: [self-hosted, linux, "${{ vars.LOWPREC_GPU_RUNNER }}"]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/gpu
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-gpu
          path: build/results-gpu.md
