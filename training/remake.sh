#!/usr/bin/env bash
# Make every shipped network from nothing: training/remake.sh DATA WORK. Each step rests on those before it.
set -euo pipefail
data=$1 work=$2
step() {
    echo "[$((SECONDS / 60)) min] $*"
    python "$(dirname "$0")/$1" "${@:2}"
}

step backbone.py
step sam.py
step pictures.py "$data" "$work"
step boundaries.py "$work" --deep
step classifiers.py "$work" --deep
step pictures.py "$data" "$work" --taught
step boundaries.py "$work"
step classifiers.py "$work"
step subject.py "$data" "$work"
step subject.py "$data" "$work" --no-deep --steps 2500
step subject_chooser.py "$data" "$work"
step objects.py "$data" "$work"
echo "[$((SECONDS / 60)) min] done"
