name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      # With CI set, a test that needs llama.cpp or Chromium fails without it. Here it may skip.
      CI: ""
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      # The Makefile assumes the layout of a Unix environment, so these steps call the tools.
      - run: python -m pip install --constraint constraints.txt --editable ".[test,lint]"
      - name: Lint
        if: runner.os == 'Linux'
        run: ruff check && ruff format --check && mypy && lint-imports
      - run: python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow"
