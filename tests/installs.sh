#!/usr/bin/env bash
# Arrive as a newcomer: install the last commit in empty environments, under a path with spaces and accents, and
# follow the README there with DATA, a folder of labelled photos of anything.
#
# tests/installs.sh DATA [wheel] [git] [conda]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
data=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- wheel git conda
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_QUIET=1

for way in "$@"; do (
  home="$scratch/$way à l'école"
  mkdir -p "$home/mes données"
  cp -r "$data" "$home/mes données/photos d'été"
  git clone --quiet "$checkout" "$home/source"
  cd "$home"
  if [ "$way" = conda ]; then
    conda=$(command -v micromamba || command -v conda)
    (cd source && for side in gan det; do
      "$conda" env create --quiet --yes -f "environment-$side.yml" -p "$scratch/conda/riceleaf-$side"
    done)
    PATH="$scratch/conda/riceleaf-det/bin:$PATH"
  else
    python3.14 -m venv env
    PATH="$home/env/bin:$PATH"
    if [ "$way" = wheel ]; then
      pip wheel --no-deps ./source
      pip install "$(echo riceleaf-*.whl)[gan,det]"
    else
      pip install "riceleaf[gan,det] @ git+file://localhost$checkout"
    fi
    rm -rf source
  fi

  cd "mes données"
  riceleaf detect "photos d'été"
  riceleaf check "photos d'été"
  riceleaf run "photos d'été" --out "runs/mon essai" --minutes "${MINUTES:-5}"
  riceleaf detect "photos d'été" --model "runs/mon essai"
  riceleaf study "photos d'été" --out runs/study --dry-run
  test -s "runs/mon essai/report.html"
  echo "The $way install works."
) done
