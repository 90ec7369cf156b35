#!/usr/bin/env bash
# Makes a tarball with ZooKeeper's layout and a Debian package, and prints their paths.
#
#   scripts/package.sh [DIRECTORY]     the default is dist/
#
# Needs dpkg-dev and what the `kerberos` feature builds against: libkrb5-dev, libclang-dev and pkg-config.
# ZKD_BIN names a binary to pack instead; nothing is built then.
set -euo pipefail
shopt -s nullglob
umask 022

repository=$(dirname "$(dirname "$(realpath "$0")")")
out=$(realpath -m "${1:-$repository/dist}")
[[ -z ${ZKD_BIN:-} ]] || ZKD_BIN=$(realpath -e "$ZKD_BIN")
cd "$repository"

if [[ -z ${ZKD_BIN:-} ]]; then
    cargo build --release --locked --features kerberos
    ZKD_BIN=$(realpath -e "${CARGO_TARGET_DIR:-target}/release/zkd")
fi
read -r _ version _ < <("$ZKD_BIN" --version)
# The same commit and binary give the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"

# What both packages have: the scripts and the binary in $1, the manual in $2.
install_common() {
    install -D -t "$1" bin/*.sh
    install -s "$ZKD_BIN" "$1/zkd"
    install -D -m 644 -t "$2/docs" docs/*
    install -m 644 -t "$2" ./*.md LICENSE
}

make_tarball() {
    local name=zkd-$version file
    file=$out/$name-$(uname -m)-linux.tar.gz
    install_common "$stage/$name/bin" "$stage/$name"
    install -D -m 644 -t "$stage/$name/conf" conf/zoo_sample.cfg conf/zkd.service
    tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "$file" "$name"
    echo "$file"
}

# The packages of the libraries that the binary $1 links to. dpkg-shlibdeps insists on a source tree.
library_dependencies() {
    touch "$stage/source/debian/control"
    (cd "$stage/source" && dpkg-shlibdeps -O "$1") | sed 's/^shlibs:Depends=//'
}

make_deb() {
    local root=$stage/source/debian/zkd architecture libraries
    architecture=$(dpkg --print-architecture)
    install_common "$root/usr/share/zkd/bin" "$root/usr/share/doc/zkd"
    mkdir -p "$root/usr/bin"
    mv "$root/usr/share/zkd/bin/zkd" "$root/usr/bin/"
    ln -s ../../../bin/zkd "$root/usr/share/zkd/bin/zkd"
    ln -s /etc/zkd "$root/usr/share/zkd/conf"
    ln -s /var/log/zkd "$root/usr/share/zkd/logs"
    install -D -m 644 conf/zoo_sample.cfg "$root/etc/zkd/zoo.cfg"
    install -D -m 644 -t "$root/lib/systemd/system" conf/zkd.service

    install -D -t "$root/DEBIAN" scripts/deb/{postinst,prerm,postrm}
    echo /etc/zkd/zoo.cfg >"$root/DEBIAN/conffiles"
    libraries=$(library_dependencies "$root/usr/bin/zkd")
    cat >"$root/DEBIAN/control" <<CONTROL
Package: zkd
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The zkd project}
Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)
Depends: adduser, $libraries
Section: net
Priority: optional
Description: drop-in replacement for the standalone Apache ZooKeeper server
 Serves ZooKeeper's clients from ZooKeeper's configuration and data files,
 without a JVM.
CONTROL
    local file=$out/zkd_${version}_$architecture.deb
    dpkg-deb --root-owner-group -Zgzip --build "$root" "$file" >/dev/null
    echo "$file"
}

make_tarball
make_deb
