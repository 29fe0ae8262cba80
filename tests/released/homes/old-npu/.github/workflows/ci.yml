# Set the repository variable MERLIN_GIT_URL to the git URL from which you install Merlin.
name: CI
on: [push, pull_request]
permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-latest
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: Install Merlin
        env:
          MERLIN_GIT_URL: ${{ vars.MERLIN_GIT_URL }}
        run: cargo install --locked --git "${MERLIN_GIT_URL:?set this repository variable}" merlin
      - name: Validate the contract
        run: merlin contract validate --strict .
      - name: Install LLVM
        run: |
          apt-get update
          apt-get install -y clang-22 lld-22 llvm-22 llvm-22-dev llvm-22-tools mlir-22-tools libmlir-22-dev
          rustup component add rustfmt clippy
      - run: make test lint
