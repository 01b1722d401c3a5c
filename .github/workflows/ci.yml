name: CI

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
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt --target wasm32-wasip2
          rustup default 1.95
      - name: Install micromamba, with which the Gitea suite installs Gitea
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
