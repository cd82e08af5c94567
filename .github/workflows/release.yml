# Builds and tries each package's wheels. For a tag, it also attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: ${{ matrix.package.folder }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
        package:
          - folder: onnxruntime
            test: pytest {package}/tests/test_operators.py {package}/tests/test_enable.py
          - folder: python
            test: pytest {package}/tests/test_matmul.py
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel==4.*"
      - run: python -m cibuildwheel integrations/${{ matrix.package.folder }} --config-file integrations/cibuildwheel.toml
        env:
          CIBW_TEST_REQUIRES: pytest
          CIBW_TEST_COMMAND: ${{ matrix.package.test }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.package.folder }}-${{ matrix.runner }}
          path: wheelhouse/*.whl

  release:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/*.whl --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
