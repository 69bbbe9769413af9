#!/usr/bin/env bash
# Packs a built binary, with its shell completions, as an archive and a .deb.
# Usage: packaging/dist.sh BINARY VERSION OUTPUT_FOLDER
set -euo pipefail
umask 022
binary=$1 version=$2 out=$3
repo=$(dirname "$0")/..
name=ingest_${version}_$(go env GOOS)_$(go env GOARCH)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

prefix=$stage/$name
mkdir -p "$out" "$prefix"/{bin,share/{doc/ingest,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}}
install -s "$binary" "$prefix/bin/ingest"
cp "$repo"/{LICENSE,README.md,CHANGELOG.md} "$prefix/share/doc/ingest/"
"$binary" completion bash >"$prefix/share/bash-completion/completions/ingest"
"$binary" completion zsh >"$prefix/share/zsh/vendor-completions/_ingest"
"$binary" completion fish >"$prefix/share/fish/vendor_completions.d/ingest.fish"
tar -C "$stage" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"

mkdir -p "$stage/deb/DEBIAN"
mv "$prefix" "$stage/deb/usr"
cat >"$stage/deb/DEBIAN/control" <<EOF
Package: ingest
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The ingest project
Depends: libc6, libstdc++6, libgcc-s1
Section: database
Priority: optional
Homepage: https://github.com/ingest-dev/ingest
Description: Stream Kafka and files into Apache Iceberg tables, exactly once
EOF
dpkg-deb -Zgzip --root-owner-group --build "$stage/deb" "$out/$name.deb"
