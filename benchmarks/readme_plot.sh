#!/usr/bin/env bash
# Draws the README's plot from four rows of the published countdown-tiny board. Run it in the repository's root.
set -euo pipefail

few=$(mktemp -d)
trap 'rm -r "$few"' EXIT
mkdir "$few/runs"
cp leaderboards/countdown-tiny/runs/{base,grpo,dapo,rover}-seed*.json "$few/runs"
zoo report "$few"
cp "$few/pass-at-k.png" docs/pass-at-k.png
