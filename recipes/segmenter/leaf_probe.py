"""Model-labels the leaf in field photos, for which no public set has masks.

Lesions lie on the leaf, and what is far from a long lesion's axis does not. A linear probe learns that from DINOv2's
patch tokens, and GrabCut moves its coarse answer to the photo's edges. The same tokens group the turned and shifted
copies in `hasan`, so that whole groups can be held out.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import LogisticRegression

from gan_torch.networks import dinov2
from recipes.segmenter import sources
from riceleaf_tools.util import hub
from riceleaf_tools.util.progress import bar
from riceleaf_tools.vision import images

SIDE = 280
GRID = SIDE // dinov2.PATCH
UNKNOWN = -1
GROUPS = 14  # In each class of `hasan`.


def square(path: Path) -> np.ndarray:
    return images.resize(images.read(path).pixels, SIDE, SIDE)


@torch.inference_mode()
def tokens_of(paths: list[Path]) -> np.ndarray:
    network = dinov2.Dinov2(load_file(hub.weights("facebook/dinov2-small", "")), SIDE)
    pictures = (torch.tensor(square(path)).permute(2, 0, 1)[None] / 127.5 - 1 for path in bar("Reading", paths))
    return np.concatenate([network(picture).half().numpy() for picture in pictures])


def marked(path: Path) -> np.ndarray:
    """Pixels that people's labels put on the leaf."""
    if "hasan" in path.parts:
        return sources.outlined(path, (SIDE, SIDE))
    return sources.boxed(path, (SIDE, SIDE), scale=0.3)


def seeds(path: Path) -> np.ndarray:
    """For each patch: 1 on the leaf, 0 off it, or UNKNOWN."""
    labels = np.full((GRID, GRID), UNKNOWN)
    if "paddy" in path.parts:
        return labels * 0
    mask = marked(path)
    if len(points := np.argwhere(mask)) > 30 and "hasan" in path.parts and path.parent.name != "healthy":
        variances, axes = np.linalg.eigh(np.cov(points.T))
        if variances[1] > 9 * variances[0]:
            centres = (np.indices(labels.shape).transpose(1, 2, 0) + 0.5) * dinov2.PATCH
            labels[np.abs((centres - points.mean(0)) @ axes[:, 0]) > 0.27 * SIDE] = 0
    if mask.mean() < 0.02:  # Small lesions lie amid the leaf's green.
        mask = cv2.dilate(mask.view(np.uint8), np.ones((13, 13)))
    labels[images.resize(mask.astype(np.float32), GRID, GRID) > 0.5] = 1
    return labels


def probe(patches: np.ndarray, labels: np.ndarray, is_train: np.ndarray) -> np.ndarray:
    """The probability of leaf for every patch, from up to 25 seeds of each kind in each training photo."""
    rng = np.random.default_rng(0)
    chosen = np.zeros(labels.shape, bool)
    for photo in np.flatnonzero(is_train):
        for kind in (0, 1):
            chosen[photo, rng.permutation(np.flatnonzero(labels[photo] == kind))[:25]] = True
    fitted = LogisticRegression(alpha=500, class_weight="balanced", max_iter=200)
    fitted.fit(patches[chosen].astype(np.float32), labels[chosen])
    return np.stack([fitted.predict_proba(some.astype(np.float32))[:, 1] for some in patches])


def refined(path: Path, coarse: np.ndarray) -> np.ndarray | None:
    """The marked leaf, or None where the photo's edges and the probe disagree."""
    likely = cv2.resize(coarse.reshape(GRID, GRID), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    on_leaf = marked(path)
    trimap = np.where(likely > 0.5, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    trimap[cv2.dilate(likely, np.ones((9, 9))) < 0.4] = cv2.GC_BGD
    trimap[cv2.erode(likely, np.ones((21, 21))) > 0.7] = cv2.GC_FGD
    if "hasan" in path.parts:
        trimap[cv2.erode(on_leaf.view(np.uint8), np.ones((3, 3))) > 0] = cv2.GC_FGD
    if not 0.02 < (trimap & 1).mean() < 0.97:
        return None
    cv2.grabCut(square(path), trimap, None, np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    _, regions = cv2.connectedComponents((cv2.medianBlur(trimap & 1, 7)).astype(np.uint8), connectivity=4)
    leaf = np.isin(regions, regions[on_leaf]) & (regions > 0)
    agreement = (leaf & (likely > 0.5)).sum() / max((leaf | (likely > 0.5)).sum(), 1)
    return leaf if agreement > 0.55 else None


def hold_out_hasan(paths: list[Path], summaries: np.ndarray) -> None:
    """Writes which groups of like photos are for validation and for the test."""
    lines = ["file,split"]
    for name in sources.HASAN_CLASSES:
        members = [index for index, path in enumerate(paths) if "hasan" in path.parts and path.parent.name == name]
        groups = AgglomerativeClustering(GROUPS).fit_predict(summaries[members])
        splits = {3: "test", 8: "test", 12: "test", 5: "val", 10: "val"}
        held_out = [(index, group) for index, group in zip(members, groups, strict=True) if group in splits]
        lines += [f"{sources.hasan_name(paths[index])},{splits[group]}" for index, group in held_out]
    sources.HASAN_HELD_OUT.write_text("\n".join(lines) + "\n")


def label(data: Path, work: Path, paths: list[Path], tokens: np.ndarray) -> None:
    if not sources.HASAN_HELD_OUT.exists():
        hold_out_hasan(paths, tokens[:, 0].astype(np.float32))
    train = {path for source in ("hasan", "field", "paddy") for path in sources.listed(data, source, "train")}
    is_train = np.array([path in train for path in paths])
    labels = np.stack([seeds(path).ravel() for path in paths])
    leaves = {}
    for sources_now in (("hasan",), ("hasan", "field")):  # The second probe learns from the first one's leaves.
        coarse = probe(tokens[:, 1:], labels, is_train)
        leaves.clear()
        for index in np.flatnonzero(is_train):
            path = paths[index]
            if set(sources_now) & set(path.parts) and (leaf := refined(path, coarse[index])) is not None:
                leaves[path.relative_to(data).as_posix()] = leaf
                labels[index] = images.resize(leaf.astype(np.float32), GRID, GRID).ravel() > 0.5
    np.savez_compressed(work / "leaves.npz", **leaves)


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    paths = sources.every_hasan(data) + sources.listed(data, "field", "train")
    paths += sources.listed(data, "paddy", "train")[::12]
    label(data, work, paths, tokens_of(paths))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
