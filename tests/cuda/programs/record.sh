#!/usr/bin/env bash
# On a machine with an H100: stores what each one-GPU program prints as NAME.txt, here or in the given folder.
cd "$(dirname "$0")"
out=${1:-.} build=$(mktemp -d)
names=$(grep -L "Checks itself" -- *.cu | sed 's/\.cu$//')
for name in $names; do
  nvcc -w -arch=sm_90 $(sed -n '1s/.* Needs \(.*\)\.$/\1/p' "$name.cu") "$name.cu" -o "$build/$name" &
done
wait
for name in $names; do timeout 20 "$build/$name" > "$out/$name.txt"; echo "$name: exit status $?"; done
