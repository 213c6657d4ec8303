name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests of upgrades build the last release from the history.
          fetch-depth: 0
      # The runner has cgroup v2, on which e2e/local-cluster does not start.
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - name: Build the images
        run: |
          docker build --target operator -t custody-operator:ci .
          docker build --target gateway -t custody:ci .
          kind load docker-image custody-operator:ci custody:ci
      - uses: actions/cache@v4
        with:
          path: ~/ci-cache
          key: ci-${{ hashFiles('Cargo.lock') }}
          restore-keys: ci-
      # The tests install Debian 12's packages, and mount disks of their own.
      - name: Run .ci/run
        run: |
          docker run --rm --privileged --network host --volume /dev:/dev \
            --volume "$PWD:/source" --volume "$HOME/ci-cache:/root/.cache" --volume "$HOME/.kube:/root/.kube" \
            --env CUSTODY_IMAGE=custody:ci --env CUSTODY_OPERATOR_IMAGE=custody-operator:ci \
            --workdir /source "$(docker build --quiet .ci)" .ci/run
          sudo chown -R "$USER" "$HOME/ci-cache"
