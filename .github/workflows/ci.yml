name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: rust:1.95-bookworm
      # The testbed makes namespaces and cgroups, and containerd's overlays cannot lie on the container's own.
      options: --privileged --tmpfs /tmp:exec
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
      - run: .ci/run
