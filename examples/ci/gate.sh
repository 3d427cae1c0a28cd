#!/usr/bin/env bash
# Usage: gate.sh BASELINE PREDICTIONS [FOLDER]
# Fails if the predictions are below the bar, or significantly worse than the baseline. Writes its reports either way.
set -uo pipefail
baseline=$1 predictions=$2 reports=${3:-reports}
bar=(--require 'ACC@0.5>=80%')
regression=(--fail-on-regression ACC@0.5)
status=0

mkdir -p "$reports"
refeval score "$predictions" "${bar[@]}" --out "$reports/run" || status=$?
if [ "$status" -eq 2 ]; then exit 2; fi  # Bad input: there is no run to report.

refeval report "$reports/run" --format html >"$reports/report.html"
refeval report "$reports/run" --format markdown >"$reports/summary.md"
refeval report "$reports/run" --format junit >"$reports/score.xml"
refeval compare "$baseline" "$reports/run" "${regression[@]}" --format markdown >>"$reports/summary.md" || status=$?
refeval compare "$baseline" "$reports/run" "${regression[@]}" --format junit >"$reports/compare.xml"
exit "$status"
