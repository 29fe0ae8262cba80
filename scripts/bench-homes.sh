#!/bin/sh
# Times `merlin target list` over 200 fetched homes. Usage: bench-homes.sh MERLIN CONTRACT
set -eu
merlin=$1 contract=$2 homes=200 runs=20 limit=0.2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export MERLIN_TARGET_PATH= MERLIN_OUT_ROOT="$work/out" XDG_STATE_HOME="$work/state"

for i in $(seq $homes); do
    mkdir -p "$work/remote/contracts"
    sed "s/^name: .*/name: npu$i/" "$contract" >"$work/remote/contracts/target_contract.yaml"
    git -C "$work/remote" init -q -b main
    git -C "$work/remote" add -A
    git -C "$work/remote" -c user.name=bench -c user.email=bench@localhost commit -qm home
    "$merlin" target fetch "npu$i" --url "$work/remote" >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 1; }
    rm -rf "$work/remote"
done
[ "$("$merlin" target list | grep -c '^npu')" = $homes ] || { echo "Some homes are not listed." >&2; exit 1; }

start=$(date +%s.%N)
for _ in $(seq $runs); do "$merlin" target list >/dev/null; done
echo "$homes fetched homes"
awk -v start="$start" -v end="$(date +%s.%N)" -v runs=$runs -v limit=$limit 'BEGIN {
    mean = (end - start) / runs
    printf "  target list, seconds      %.3f (mean of %d runs; the limit is %s)\n", mean, runs, limit
    exit mean >= limit
}'
