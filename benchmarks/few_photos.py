"""`adapt` with ten photos a class of a source that its base never saw, against a linear head on plain DINOv2.

    python benchmarks/few_photos.py FEATURES

FEATURES has a SOURCE.npz for each source. For each distinct photo it holds `label` and `scene`; `features` and
`probabilities` (of `classes`) from a diagnoser that was trained without that source; and `baseline`, the pooled
features of DINOv2-small. Each draw learns from some scenes, and is scored by mean recall on all the others.
"""

from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize
from tabulate import tabulate

from riceleaf_tools.adaptation import fitting
from riceleaf_tools.adaptation.examples import Examples
from riceleaf_tools.inference.adapted import Head, head_inputs

BASELINE_STRENGTHS = (0.1, 0.01, 0.001)  # Of its ridge. The best over all sources is reported.


def draw(labels: np.ndarray, scenes: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The photos to learn from and those to score. At least half of each class's scenes stay for scoring."""
    rng = np.random.default_rng(seed)
    learnt = []
    for label in np.unique(labels):
        own = rng.permutation(np.unique(scenes[labels == label]))
        members = [rng.permutation(np.flatnonzero((labels == label) & (scenes == scene))) for scene in own]
        members = members[: min(count, len(own) // 2)]
        in_turn = [photos[turn] for turn in range(count) for photos in members if turn < len(photos)]
        learnt += in_turn[:count]
    return np.array(learnt), np.flatnonzero(~np.isin(scenes, scenes[learnt]))


def scores(source: dict[str, np.ndarray], count: int, seed: int) -> list[float]:
    """Of `adapt`, and then of the baseline at each strength."""
    names, labels = np.unique(source["label"], return_inverse=True)
    scenes = source["scene"]
    learnt, scored = draw(labels, scenes, count, seed)
    inputs = head_inputs(source["features"], source["probabilities"]).astype(np.float32)
    none = np.zeros(0, int)
    examples = Examples(inputs[learnt], inputs[none], none, none, none, 0, source["features"].shape[1])
    base = Head.of_diagnoser(source["classes"].tolist(), inputs.shape[1])
    fitted = fitting.fit(examples, labels[learnt], scenes[learnt], names.tolist(), base, np.ones(len(learnt), bool))
    guesses = [fitted.head.logits(inputs[scored]).argmax(1)]
    pooled = normalize(source["baseline"].astype(np.float32))
    for strength in BASELINE_STRENGTHS:
        linear = LogisticRegression(alpha=strength, class_weight="balanced", max_iter=1000)
        guesses.append(linear.fit(pooled[learnt], labels[learnt]).predict(pooled[scored]))
    return [balanced_accuracy_score(labels[scored], guess) for guess in guesses]


@click.command()
@click.argument("features", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--photos", default=10, help="Of each class, to learn from.")
@click.option("--draws", default=20)
def main(features: Path, photos: int, draws: int) -> None:
    sources = {path.stem: dict(np.load(path)) for path in sorted(features.glob("*.npz"))}
    found = np.array([[scores(source, photos, seed) for seed in range(draws)] for source in sources.values()])
    ours = found[..., 0]
    baseline = found[..., 1 + found[..., 1:].mean((0, 1)).argmax()]
    rows = [[name, a, b, a - b] for name, a, b in zip(sources, ours.mean(1), baseline.mean(1), strict=True)]
    gains = (ours - baseline).mean(0)
    rows.append(["mean", ours.mean(), baseline.mean(), gains.mean()])
    click.echo(tabulate(rows, ["source", "adapt", "linear on DINOv2", "gain"], floatfmt=".3f"))
    click.echo(f"The mean gain's standard error over {draws} draws: {gains.std(ddof=1) / np.sqrt(draws):.3f}")


if __name__ == "__main__":
    main()
