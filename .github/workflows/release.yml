name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the .deb and the tar
        run: scripts/package
      - name: Check that the tag is the version
        run: test -e "target/dist/binferry_${GITHUB_REF_NAME#v}_amd64.deb"
      - name: Build the image
        run: |
          version=${GITHUB_REF_NAME#v}
          docker build --tag "binferry:$version" .
          docker run --rm "binferry:$version" --version
          cd target/dist
          docker save "binferry:$version" | gzip > "binferry-$version-image.tar.gz"
          sha256sum binferry* > SHA256SUMS
      - name: Publish them
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
