#!/bin/sh
# Measures compiling and simulating one model. Usage: bench.sh MERLIN CASE_FOLDER
set -eu
merlin=$1 case=$2
[ -x /usr/bin/time ] || { echo "The benchmark needs GNU time: sudo apt-get install time" >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# GNU time adds up the CPU time of clang and lld too, and reports the peak of the largest process.
/usr/bin/time -o "$work/compile" -f '%U %S %M' \
    "$merlin" compile "$case/model.onnx" --target gemmini --input "$case/input_0.npy" -o "$work/model.elf" >/dev/null
/usr/bin/time -o "$work/simulate" -f '%e' "$merlin" run "$work/model.elf" --target gemmini >"$work/console"

basename "$case"
awk '{ printf "  compile, CPU seconds      %.2f\n  compile, peak MB          %.0f\n", $1 + $2, $3 * 1024 / 1e6 }' "$work/compile"
awk '$1 == "METRIC" && $2 == "instructions" { print "  instructions per image    " $3 }' "$work/console"
echo "  simulation, seconds       $(cat "$work/simulate")"
