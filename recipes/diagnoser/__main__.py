"""Train the included diagnoser, and measure it with each source held out. It runs in the GAN's environment.

    python -m recipes.diagnoser DATA OUT

DATA holds the sets that docs/model.md lists: `field`, `tungro` and `lab`, each with its NAME_split.csv, then
`sources/SOURCE/CLASS/` and `masks/`. OUT gets diagnoser.onnx, and the held-out `diagnoses/` and `features/`. It needs
3 GB for tokens, and a repeated command goes on where it was.
"""

import sys
from pathlib import Path

import safetensors.torch

from gan_torch.networks.dinov2 import Dinov2
from recipes.diagnoser import catalogue, export, tokens, training
from recipes.diagnoser.held_out import HeldOut
from recipes.diagnoser.settings import BACKBONE, SIZE, SOURCES
from riceleaf_tools.data import fingerprints
from riceleaf_tools.util import hub
from riceleaf_tools.util.progress import bar, in_threads, say


def main(data: Path, out: Path) -> None:
    if not (out / "catalogue.json").exists():
        catalogue.write(out / "catalogue.json", catalogue.build(data))
    entries = catalogue.read(out / "catalogue.json")
    weights = safetensors.torch.load_file(hub.weights(BACKBONE, "The diagnoser is built on it"))
    photos = tokens.of_photos(data, entries, weights, out / "tokens")
    composed = tokens.of_composed(data, entries, weights, out / "tokens")
    held_out = HeldOut(training.Corpus(entries, photos, composed), out)

    say("Training the head, and one without each source to calibrate it")
    network = export.Network(Dinov2(weights, SIZE), held_out.head_without(), held_out.calibration_without())
    paths = [data / entries[place].file for place in catalogue.for_training(entries, held_out=[])]
    trained_on = sorted(set(in_threads("Fingerprinting", fingerprints.of_file, paths)))
    export.write(out / "diagnoser.onnx", network, trained_on)
    say(f"Wrote {out / 'diagnoser.onnx'}, with {network.calibration}")

    held_out.write_not_rice()
    for source in bar("Holding out each source", SOURCES):
        held_out.write_source(source)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
