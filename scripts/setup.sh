#!/bin/sh
# Installs what building and running Merlin need and this machine lacks, and says so first.
# With --tests, also what only the tests and the MLIR dialect need.
set -eu

have() { command -v "$1" >/dev/null 2>&1; }
folder=${MERLIN_LLVM_BIN:+$MERLIN_LLVM_BIN/}
llvm() { command -v "$folder$1-22" || command -v "$folder$1"; }
have_llvm() { llvm "$1" >/dev/null; }
have_headers() { have_llvm mlir-tblgen && [ -d "$(dirname "$(realpath "$(llvm mlir-tblgen)")")/../include/$1" ]; }

have cargo || { echo "Merlin needs Rust 1.89 or later; https://rustup.rs installs it." >&2; exit 1; }

packages=
have cc || packages=" gcc libc6-dev"
# The AIE emulator compiles C++ for this machine.
[ -n "$(ls /usr/include/c++/*/thread 2>/dev/null)" ] || packages="$packages g++"
have git || packages="$packages git"
pkg-config --exists openssl 2>/dev/null || packages="$packages pkg-config libssl-dev"
have_llvm clang && have_llvm ld.lld && have_llvm llvm-ar || packages="$packages clang-22 lld-22 llvm-22"
have_llvm mlir-translate || packages="$packages mlir-22-tools"
if [ "${1-}" = --tests ]; then
    have riscv64-unknown-elf-gcc || packages="$packages gcc-riscv64-unknown-elf"
    have riscv64-linux-gnu-gcc || packages="$packages gcc-riscv64-linux-gnu libc6-dev-riscv64-cross"
    have qemu-system-riscv64 || packages="$packages qemu-system-misc"
    have qemu-riscv64 || packages="$packages qemu-user"
    have make || packages="$packages make"
    have python3 || packages="$packages python3"
    have_llvm FileCheck || packages="$packages llvm-22-tools"
    have_headers mlir && have_headers llvm || packages="$packages libmlir-22-dev llvm-22-dev"
fi
[ -n "$packages" ] || exit 0

have apt-get || { echo "Install these, or set MERLIN_LLVM_BIN to LLVM 22's bin folder:$packages" >&2; exit 1; }
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
echo "Installing with ${sudo:+sudo }apt-get:$packages"
$sudo apt-get update -q
sources=
if [ "${packages#*-22}" != "$packages" ] && [ -z "$(apt-cache madison clang-22)" ]; then
    grep -qx VERSION_CODENAME=bookworm /etc/os-release ||
        { echo "apt has no LLVM 22 here. Add https://apt.llvm.org, or set MERLIN_LLVM_BIN to its bin folder." >&2; exit 1; }
    echo "Debian 12 has LLVM 22 only in bookworm-security, which apt does not list. Using it for this installation alone."
    list=$(mktemp --suffix .list)
    trap 'rm "$list"' EXIT
    { [ ! -f /etc/apt/sources.list ] || cat /etc/apt/sources.list; } >"$list"
    printf '\ndeb http://deb.debian.org/debian-security bookworm-security main\n' >>"$list"
    sources="-o Dir::Etc::SourceList=$list"
    $sudo apt-get $sources update -q
fi
$sudo env DEBIAN_FRONTEND=noninteractive apt-get $sources install -qy --no-install-recommends $packages
