"""Putting a lesion's patch onto healthy tissue in a photo, without a seam."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from riceleaf_tools.synthesis import lesions
from riceleaf_tools.synthesis.lesions import GRID
from riceleaf_tools.vision import sharpness, tissue
from riceleaf_tools.vision.boxes import TRANSPOSE, Boxes, orient

SITES = 24  # Tried for each patch, each in eight orientations.
ON_TISSUE = 0.85  # The least share of a site.
AT_AN_EDGE = 0.7  # The same for an outlined lesion, which is cut off where the leaf ends.
FAINT = 3  # Levels of 255. A slanting lesion's box leaves out what changes less.
VISIBLE = 6.0  # The least CIELAB distance of a lesion from the tissue that it covers.
RIM = lesions.rim_mask(GRID, GRID)


def _window(xyxy: np.ndarray) -> tuple[slice, slice]:
    x0, y0, x1, y1 = np.maximum(xyxy, 0).astype(int)
    return slice(y0, y1), slice(x0, x1)


def look(patch: np.ndarray) -> np.ndarray:
    """Numbers that are close for lesions of like contrast and sharpness, on leaves of like colour."""
    colours = lesions.coarse(patch)
    leaf = np.median(colours[RIM], 0)
    contrast = np.percentile(np.linalg.norm(colours - leaf, axis=2)[3:-3, 3:-3], 95) + 1
    detail = np.sqrt(sharpness.variance(lesions.stretch(patch, 32, 32))) + 1
    return np.array([2 * np.log(contrast), 2 * np.log(detail / contrast), *leaf / 25])


def _filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A smooth surface through the `known` values: at each pixel, their mean weighted by nearness."""
    small = cv2.resize(np.dstack([values * known[..., None], known]), (GRID, GRID), interpolation=cv2.INTER_AREA)
    spread = np.sum([cv2.GaussianBlur(small, (0, 0), sigma) / sigma for sigma in (1.5, 5)], 0)
    return cv2.resize(spread[..., :3] / spread[..., 3:], known.shape[::-1])


def blend(ground: np.ndarray, patch: np.ndarray, box: np.ndarray) -> np.ndarray | None:
    """`ground` with the lesion of `patch`, which has its size, or None if none shows. Only `box` changes.

    The patch takes the ground's light, and a membrane absorbs the difference between their rims, as in Poisson
    blending (Pérez and others, 2003). Where the patch shows only tissue, the ground keeps its own veins.
    """
    under = tissue.lab(ground)
    over = tissue.lab(patch)
    rim = lesions.rim_mask(*ground.shape[:2])
    own_tissue, new_tissue = (_filled(c, (rim & tissue.like(c, c[rim], 1.5)) + 1e-3 * rim) for c in (over, under))
    mark = over - own_tissue
    sigma = max(min(ground.shape[:2]) / 24, 0.5)
    strength = np.linalg.norm(cv2.GaussianBlur(mark, (0, 0), sigma), axis=2)
    light = np.clip((new_tissue[..., :1] + 16) / (own_tissue[..., :1] + 16), 0.4, 1.5)
    # Dead tissue is brown or grey on any leaf, so the core keeps half of its own hue.
    core = np.clip(strength / 25, 0, 1)[..., None] * np.array([0, 0.5, 0.5], np.float32)
    over = new_tissue + light * mark + core * (light * own_tissue - new_tissue)

    x0, y0, x1, y1 = box
    inward = [
        np.clip(np.minimum(line + 0.5 - low, high - 0.5 - line) / max((high - low) / 6, 0.5), 0, 1)
        for line, low, high in ((np.arange(len(ground)), y0, y1), (np.arange(ground.shape[1]), x0, x1))
    ]
    peak = strength[y0:y1, x0:x1].max()
    opacity = np.clip(cv2.GaussianBlur(strength, (0, 0), sigma) / max(0.25 * peak, 1) - 0.4, 0, 1) * np.outer(*inward)
    mixed = (under + opacity[..., None] * (over - under)).astype(np.float32)
    if np.linalg.norm(cv2.GaussianBlur(mixed - under, (0, 0), sigma), axis=2).max() < VISIBLE:
        return None
    blended = tissue.rgb(mixed)
    return np.where(opacity[..., None] > 0, blended, ground)


def _rim_pattern(pixels: np.ndarray) -> np.ndarray:
    rim = lesions.coarse(pixels)[RIM]
    return (rim - rim.mean(0)).ravel()


@dataclass
class Room:
    """Pixels, and where among them a lesion may go."""

    pixels: np.ndarray
    tissue: np.ndarray
    taken: np.ndarray
    centres: np.ndarray  # New lesions go within about `spread` of these.
    spread: float
    on_tissue: float  # The least share of a site.

    def _sites(self, width: int, height: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Free boxes on tissue, with their rims inside the photo."""
        size = np.array([width, height])
        rim = -lesions.with_rim(np.array([0, 0, width, height]))[:2]
        near = self.centres[rng.integers(len(self.centres), size=40 * SITES)]
        low = (near + rng.normal(0, self.spread, near.shape) - size / 2).astype(int)
        low = low[((low >= rim) & (low + size + rim <= self.taken.shape[::-1])).all(1)]
        x0, y0 = low.T
        x1, y1 = (low + size).T
        on_leaf, taken = (
            table[y1, x1] - table[y0, x1] - table[y1, x0] + table[y0, x0]
            for table in (cv2.integral(mask.view(np.uint8)) for mask in (self.tissue, self.taken))
        )
        return list(np.hstack([low, low + size])[(taken == 0) & (on_leaf >= self.on_tissue * width * height)][:SITES])

    def add(
        self, patch: np.ndarray, width: int, height: int, rng: np.random.Generator, turns: Sequence[int] = range(8)
    ) -> np.ndarray | None:
        """Blend it where, and turned how, its rim's veins and shade best continue the photo's. Returns its box."""
        if not (sites := self._sites(width, height, rng)):
            return None
        grounds = [self.pixels[_window(lesions.with_rim(site))] for site in sites]
        turned = [np.ascontiguousarray(orient(patch, orientation)) for orientation in turns]
        theirs, ours = (np.array([_rim_pattern(pixels) for pixels in some]) for some in (grounds, turned))
        seams = np.square(theirs[:, None] - ours).sum(2)
        best, turn = np.unravel_index(seams.argmin(), seams.shape)
        ground = grounds[best]
        site = sites[best]
        box = site - np.tile(lesions.with_rim(site)[:2], 2)
        if (blended := blend(ground, lesions.stretch(turned[turn], *ground.shape[1::-1]), box)) is None:
            return None
        ground[:] = blended
        self.taken[_window(site)] = True
        return site


class Canvas(Room):
    """A photo, and the room on its leaf that no box has taken."""

    def __init__(self, pixels: np.ndarray, boxes: Boxes, spots: Boxes) -> None:
        """New lesions go near `spots`, where the leaf is in focus: lesions among `boxes`, or healthy tissue."""
        leaf = tissue.mask(pixels, [_window(lesions.with_rim(xyxy)) for xyxy in spots.xyxy])
        taken = np.zeros(pixels.shape[:2], bool)
        for xyxy in boxes.xyxy:
            taken[_window(np.concatenate([np.floor(xyxy[:2]), np.ceil(xyxy[2:])]))] = True
        centres = spots.xyxy.reshape(-1, 2, 2).mean(1)
        super().__init__(pixels.copy(), leaf, taken, centres, max(pixels.shape) / 5, ON_TISSUE)

    def add_along_leaf(self, patch: np.ndarray, width: int, length: int, rng: np.random.Generator) -> np.ndarray | None:
        """As `add`, for the patch of an outlined lesion: it lies as the veins run, and may reach the leaf's edge."""
        upright = self._stood_upright()
        before = upright.pixels.copy()
        lies_across = length > 2 * width and abs(tissue.grain(lesions.middle(patch))) > 45  # A GAN draws either way.
        turns = range(TRANSPOSE, 2 * TRANSPOSE) if lies_across else range(TRANSPOSE)
        if upright.add(patch, width, length, rng, turns) is None:
            return None
        change = np.subtract(upright.pixels, before, dtype=np.float32)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        change = cv2.warpAffine(change, self._to_upright, self.taken.shape[::-1], flags=flags)
        leaf = cv2.morphologyEx(self.tissue.astype(np.float32), cv2.MORPH_CLOSE, np.ones((5, 5)))
        change = change * (cv2.blur(leaf, (3, 3)) * ~self.taken)[..., None]
        x, y, wide, high = cv2.boundingRect((np.abs(change).max(2) > FAINT).view(np.uint8))
        if min(wide, high) < lesions.SMALLEST:
            return None
        window = _window(site := np.array([x, y, x + wide, y + high]))
        self.pixels[window] = (self.pixels[window] + change[window]).round().clip(0, 255)
        self.taken[window] = True
        return site

    @functools.cached_property
    def _to_upright(self) -> np.ndarray:
        """The map that stands the first spot's leaf upright, in a square that holds the whole photo."""
        height, width = self.taken.shape
        x, y = self.centres[0]
        across, down = (np.exp(-(((np.arange(n) - at) / self.spread) ** 2)) for n, at in ((width, x), (height, y)))
        with_edges = cv2.dilate(self.tissue.view(np.uint8), np.ones((9, 9)))
        slant = tissue.grain(self.pixels, np.outer(down, across) * with_edges)
        mapping = cv2.getRotationMatrix2D((width / 2, height / 2), -slant, 1)
        mapping[:, 2] += (np.hypot(width, height) - [width, height]) / 2
        return mapping

    def _stood_upright(self) -> Room:
        turn = functools.partial(cv2.warpAffine, M=self._to_upright, dsize=(int(np.hypot(*self.taken.shape)) + 1,) * 2)
        return Room(
            pixels=turn(self.pixels, borderMode=cv2.BORDER_REPLICATE),
            tissue=turn(self.tissue.view(np.uint8)) > 0,
            taken=turn(self.taken.view(np.uint8), borderValue=1) > 0,
            centres=cv2.transform(self.centres[None, :1], self._to_upright)[0],
            spread=self.spread,
            on_tissue=AT_AN_EDGE,
        )
