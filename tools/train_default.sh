#!/bin/sh
# Train the default model from random weights, on a GPU. Run it again to resume. The result is RUN/last.
#   tools/train_default.sh DATA RUN [options of sarship train, such as --workers 14]
# docs/model-card.md says what DATA holds, and how the shipped weights differ from this recipe.
set -eu
data=$1 run=$2
shift 2
train() {
    sarship train "$data/hrsid" "$data/ssdd" "$data/ls-ssdd" --validation "$data/dssdd" --recipe long \
        --echoes "$data"/opensarship/*_36F7.zip --echoes "$data"/opensarship/*_E792.zip "$@"
}
train --epochs 100 -o "$run/first" "$@"
train --from "$run/first" --hard-examples "$run/first" --epochs 100 --learning-rate 0.003 --seed 1 -o "$run/second" "$@"
train --from "$run/second" --hard-examples "$run/second" --only-second-look --epochs 5 --learning-rate 0.0015 --seed 2 -o "$run/last" "$@"
