#!/bin/sh
# Packs the commands in the folder BUILT into a release archive in the folder OUT, and prints its path.
set -eu
built=${1:?usage: dist.sh BUILT OUT} out=${2:?usage: dist.sh BUILT OUT}

name=merlin-$("$built/merlin" --version | cut -d ' ' -f 2)-$(rustc --print host-tuple)
mkdir -p "$out"
draft=$(mktemp -d "$out/draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT
trap 'exit 1' HUP INT TERM
root=$draft/$name

for command in merlin merlin-target-fetch merlin-target-publish gemmini-opt; do
    install -D -s "$built/$command" "$root/bin/$command"
done
"$built/merlin" man "$root/share/man/man1" >/dev/null
completions() {
    mkdir -p "$(dirname "$root/share/$2")"
    "$built/merlin" completions "$1" "$command" >"$root/share/$2"
}
for command in merlin merlin-target-fetch merlin-target-publish; do
    completions bash bash-completion/completions/$command
    completions fish fish/vendor_completions.d/$command.fish
    completions zsh zsh/site-functions/_$command
done
cp -R --parents LICENSE README.md CHANGELOG.md docs examples/README.md examples/lenet5 examples/dialect "$root"

tar -C "$draft" --sort=name --owner=0 --group=0 --numeric-owner -czf "$draft/archive" "$name"
mv "$draft/archive" "$out/$name.tar.gz"
echo "$out/$name.tar.gz"
