# Publishes a tag vX.Y.Z: both images for amd64 and arm64, the charts, and the custody program.
#
# The repository's variable RELEASE_REGISTRY (host/path) says where images and charts go. GitHub's own
# registry takes the workflow's token; for another, set the secrets RELEASE_USERNAME and RELEASE_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency: release-${{ github.ref_name }}

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.RELEASE_REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.check.outputs.version }}
      host: ${{ steps.check.outputs.host }}
    steps:
      - uses: actions/checkout@v4
      - id: check
        run: |
          : "${REGISTRY:?set the variable RELEASE_REGISTRY to host/path}"
          deploy/release check "$GITHUB_REF_NAME"
          printf '%s\n' "version=${GITHUB_REF_NAME#v}" "host=${REGISTRY%%/*}" >>"$GITHUB_OUTPUT"

  test:
    needs: check
    uses: ./.github/workflows/ci.yaml

  # Each on a machine of its own kind: under emulation a release build takes hours.
  build:
    needs: [check, test]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ needs.check.outputs.host }}
          username: ${{ secrets.RELEASE_USERNAME || github.actor }}
          password: ${{ secrets.RELEASE_PASSWORD || github.token }}
      - name: Build, try and push the images
        run: |
          for pair in operator=custody-operator gateway=custody; do
            image=$REGISTRY/${pair#*=}:$VERSION-$ARCH
            docker build --target "${pair%=*}" --tag "$image" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --label "org.opencontainers.image.revision=$GITHUB_SHA" \
              --label "org.opencontainers.image.version=$VERSION" .
            docker run --rm "$image" --version
            docker push "$image"
          done
      # The image's program is static, so it runs on any Linux.
      - name: Archive the program
        run: |
          docker cp "$(docker create "$REGISTRY/custody:$VERSION-$ARCH"):/usr/local/bin/custody" "$RUNNER_TEMP"
          deploy/release program "$RUNNER_TEMP/custody" "$ARCH" dist
      - uses: actions/upload-artifact@v4
        with:
          name: program-${{ matrix.arch }}
          path: dist
          if-no-files-found: error

  # Nothing has the version's own name until both builds have passed.
  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: program-*
          merge-multiple: true
          path: dist
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ needs.check.outputs.host }}
          username: ${{ secrets.RELEASE_USERNAME || github.actor }}
          password: ${{ secrets.RELEASE_PASSWORD || github.token }}
      - name: Package the charts
        run: |
          deploy/release charts "$REGISTRY" dist
          deploy/release checksums dist
      - name: Publish the images and the charts
        run: |
          for image in "$REGISTRY"/{custody-operator,custody}:"$VERSION"; do
            docker buildx imagetools create --tag "$image" "$image"-{amd64,arm64}
          done
          for chart in dist/*.tgz; do helm push "$chart" "oci://$REGISTRY/charts"; done
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          deploy/release notes | gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file - \
            --title "Custody $VERSION" --prerelease=${{ contains(github.ref_name, '-') }}
