#!/usr/bin/env bash
# Usage: scripts/quickstart.sh [MODEL [OPTION...]]
# Builds Idaten and streams an answer from quantised weights. MODEL is a GGUF file, a Hugging Face
# folder or hf:owner/name[/file.gguf]. The options replace the default prompt, and go to
# `idaten run`.
set -euo pipefail
source "$(dirname "$0")/common.sh"

model=${1:-hf:HuggingFaceTB/SmolLM2-360M-Instruct}
options=("${@:2}")
((${#options[@]})) || options=(-p "Explain in three sentences why the sky is blue." -n 200)
[[ $model == hf:* || -e $model ]] || die "$model: no such file or folder"

build_program

if [[ ! -f $model && ${model,,} != *.gguf ]]; then
  [[ $model == hf:* ]] || model=$(realpath "$model")
  key=$(sha256sum <<<"$model")
  gguf=$root/build/models/$(basename "$model")-${key:0:8}-q8_0.gguf
  if [[ -f $gguf && ($model == hf:* || -z $(find -L "$model" -newer "$gguf" -print -quit)) ]]; then
    say "Using the Q8_0 copy of $model that \`idaten quantize\` made earlier"
  else
    say "Making a Q8_0 copy of $model with \`idaten quantize\`"
    mkdir -p "$(dirname "$gguf")"
    "$idaten" quantize "$model" "$gguf" --type q8_0 >&2
  fi
  model=$gguf
fi

say "idaten run ${model@Q} ${options[*]@Q}"
"$idaten" run "$model" "${options[@]}"
say "To talk to this model: ${idaten@Q} chat ${model@Q}"
