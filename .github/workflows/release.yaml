name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag and sign in
        run: |
          grep --quiet --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "REGISTRY=${RELEASE_REGISTRY:?set the variable RELEASE_REGISTRY to host/path}" >> "$GITHUB_ENV"
          docker login "${RELEASE_REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login "${RELEASE_REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
        env:
          RELEASE_REGISTRY: ${{ vars.RELEASE_REGISTRY }}
      - name: Publish the images
        run: |
          docker build --target operator --tag "$REGISTRY/custody-operator:$VERSION" --push .
          docker build --target gateway --tag "$REGISTRY/custody:$VERSION" --push .
      - name: Publish the charts
        run: |
          yq --inplace '.image.repository = strenv(REGISTRY) + "/custody-operator"
            | .gatewayImage.repository = strenv(REGISTRY) + "/custody"' charts/custody-operator/values.yaml
          helm package charts/* --version "$VERSION" --app-version "$VERSION" --destination dist
          for chart in dist/*.tgz; do helm push "$chart" "oci://$REGISTRY/charts"; done
      - name: Publish the program
        run: |
          # The image's program is static, so it runs on any Linux.
          docker cp "$(docker create "$REGISTRY/custody:$VERSION"):/usr/local/bin/custody" dist/custody-linux-amd64
          (cd dist && sha256sum -- * > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
