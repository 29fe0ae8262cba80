#!/usr/bin/env bash
# Installs a copy of this tree with `cargo install --git` and with `make dist`, deletes the copy, and tries both.
# BUILT is the folder that holds a build in PROFILE; its dependencies are reused.
set -euo pipefail
profile=${1:?usage: test-install.sh PROFILE BUILT} built=${2:?usage: test-install.sh PROFILE BUILT}

scratch=$(mktemp -d)
# Cargo names its clone and its checkout after the repository.
name=merlin-install-$$
cargo_git=${CARGO_HOME:-$HOME/.cargo}/git
remove_sources() { rm -rf "${scratch:?}/$name" "$scratch/target" "$cargo_git"/{db,checkouts}/"$name"-*; }
trap 'remove_sources; rm -rf "$scratch"' EXIT

mkdir "$scratch/$name"
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT - | tar -xC "$scratch/$name"
git -C "$scratch/$name" init -q -b main
git -C "$scratch/$name" add -A
git -C "$scratch/$name" -c user.name=test -c user.email=test@localhost commit -q --no-gpg-sign -m Copy
cp -R examples/lenet5 "$scratch"

# In the tree's own target folder, Cargo would take the copy's crates for the tree's.
seeded=$scratch/target/$(basename "$built")
mkdir -p "$seeded"
(cd "$built" && find .fingerprint build deps -mindepth 1 -maxdepth 1 ! -name '*merlin*' \( -type d -o -name '*.*' \) \
    -exec cp -a --parents -t "$seeded" {} +)
# Merlin's own crates must compile again, and optimising them would take minutes and show nothing.
cargo tree --locked -p merlin --edges normal --prefix none | awk '/^merlin/ { print $1 }' | sort -u |
    sed "s/.*/profile.$profile.package.&.opt-level = 0/" >"$scratch/quick.toml"
export CARGO_TARGET_DIR=$scratch/target CARGO_INCREMENTAL=0

cargo install --config "$scratch/quick.toml" --locked --git "file://$scratch/$name" --profile "$profile" \
    --target-dir "$CARGO_TARGET_DIR" --root "$scratch/installed" merlin
make -C "$cargo_git/checkouts/$name"-*/*/ dist PROFILE="$profile" CARGO_FLAGS="--config '$scratch/quick.toml'" \
    CARGO_TARGET_DIR="$CARGO_TARGET_DIR"
mkdir "$scratch/unpacked"
tar -xzf "$CARGO_TARGET_DIR"/dist/merlin-*.tar.gz --strip-components=1 -C "$scratch/unpacked"
remove_sources

(cd "$scratch/unpacked" && ls LICENSE README.md share/man/man1/{merlin,gemmini-opt}.1 share/*/*/*merlin{,-target-fetch}{,.fish})
unset MERLIN_TARGET_PATH MERLIN_OUT_ROOT
export XDG_CACHE_HOME=$scratch/cache XDG_STATE_HOME=$scratch/state
for way in installed unpacked; do
    bin=$scratch/$way/bin
    mkdir "$scratch/empty-$way"
    cd "$scratch/empty-$way"
    for command in merlin merlin-target-fetch merlin-target-publish gemmini-opt; do "$bin/$command" --version; done
    for target in gemmini rvv; do
        "$bin/merlin" compile ../lenet5/model.onnx --target $target -o $target.elf >/dev/null
        cmp $target.elf ../empty-installed/$target.elf
        "$bin/merlin" run ../lenet5/model.onnx --target $target --input ../lenet5/digit.npy | grep '^verified'
    done
    "$bin/merlin" target new my-npu >/dev/null
    "$bin/merlin" contract validate --strict my-npu-mlir
    "$bin/merlin" target sdk my-npu-mlir
done
echo "cargo install and the archive both work without the sources"
