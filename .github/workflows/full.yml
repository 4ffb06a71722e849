name: Full
on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  full:
    runs-on: ubuntu-latest
    # Not NVIDIA's Ubuntu image: the AVX-512 emulator and its kernel come from Debian's archive.
    container: debian:12
    timeout-minutes: 360
    steps:
      - name: Install git and CUDA
        env:
          DEBIAN_FRONTEND: noninteractive
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates curl git unzip zip
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb
          apt-get update
          apt-get install -y --no-install-recommends cuda-compiler-13-0 cuda-nvdisasm-13-0 cuda-libraries-dev-13-0
          apt-get clean
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2 # For g++ 15, CUDA 12.4 and vcpkg.
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$PWD" && tests/run --full
