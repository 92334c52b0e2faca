name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.100 --component clippy,rustfmt && rustup default 1.100
      # The throwaway cluster needs root.
      - run: |
          sudo git config --system --add safe.directory "$PWD"
          sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  plugin:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.100 && rustup default 1.100
      - run: make build PROFILE=dist
      - run: test "v$(dist/batchrun --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
      - run: |
          for field in version appVersion; do
            grep -qFx "$field: ${GITHUB_REF_NAME#v}" charts/batchrun/Chart.yaml || { echo "Chart.yaml: $field is not the tag's"; exit 1; }
          done
      - run: cp LICENSE dist && tar -czf "batchrun-${{ matrix.platform }}.tar.gz" -C dist .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: "*.tar.gz"

  image:
    needs: plugin
    permissions: {contents: read, packages: write}
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - env:
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-${{ matrix.architecture }}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --tag "$image" .
          docker push "$image"

  publish:
    needs: image
    permissions: {contents: write, packages: write}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with: {path: release, merge-multiple: true}
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version"-{amd64,arm64}

          sed -i "/No image is published/d; s|localhost/batchrun|$repository|" charts/batchrun/values.yaml
          helm package charts/batchrun --destination release
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "release/batchrun-$version.tgz" "oci://$repository/charts"

          (cd release && sha256sum -- *.tar.gz *.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md release/*
