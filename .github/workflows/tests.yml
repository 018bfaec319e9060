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
    timeout-minutes: 90
    env:
      PYTHONUTF8: "1"
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Run the README's test command
        shell: bash
        run: |
          command="$(grep -m 1 '^python3 -m venv .*pytest$' README.md)"
          if [[ "$RUNNER_OS" == Windows ]]; then
            command="${command//.venv\/bin/.venv/Scripts}"
            command="${command/python3/python}"
          fi
          bash -c "$command"
