"""Knowing a photo by its content: when it is re-saved, resized, flipped or quarter-turned.

A fingerprint is 108 bytes, written as text: the mean grey of 6 × 6 cells (the tones), and the signs of the lowest
24 × 24 cosine coefficients (the detail). Look-alike leaves on white can share much of their detail, and compression
can destroy as much of a smooth photo's, but only a copy also has the same tones.

What a model has seen is a list of identities: fingerprints and SHA-256 digests. Older models have only the digests.
"""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import scipy

from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import FLIP, MIRROR, TRANSPOSE, orient

PREFIX = "1:"  # The version. It also tells a fingerprint from a SHA-256.
CELLS = 6
FREQUENCIES = 24
LENGTH = len(PREFIX) + (CELLS**2 + FREQUENCIES**2 // 8) * 4 // 3
DECODED_SIDE = 2 * images.THUMBNAIL  # No photo need be decoded larger.
CANDIDATES = 16
# Copies meet one of these: the least correlation of their signs, with the most RMS difference of their tones.
LIMITS = ((0.45, 1.5), (0.7, 2.5), (0.85, 40))
BLOCK = 20_000  # Pairs compared at once.


class Identified(Protocol):
    @property
    def digest(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...


def thumbnail(picture: images.Picture) -> np.ndarray:
    """A JPEG that is decoded small is rounded up to whole pixels. That margin would shift its detail, so it goes."""
    decoded = np.array(images.size_of(picture.pixels))
    reduction = 2 ** np.round(np.log2(max(picture.size) / decoded.max()))
    stretch = picture.size / (reduction * decoded)
    if (stretch == 1).all():
        return images.thumbnail(picture.pixels)
    reversed_axes = np.array([picture.orientation & MIRROR, picture.orientation & FLIP], bool)
    if picture.orientation & TRANSPOSE:
        reversed_axes = reversed_axes[::-1]
    shift = (stretch - 1) / 2 + reversed_axes * decoded * (1 - stretch)
    mapping = np.column_stack([np.diag(stretch), shift])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    exact = cv2.warpAffine(picture.pixels, mapping, decoded.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return images.thumbnail(exact)


def of_thumbnail(small: np.ndarray) -> str:
    tones = cv2.resize(small, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    signs = cv2.dct(small.astype(np.float32))[:FREQUENCIES, :FREQUENCIES] > 0
    return PREFIX + base64.b64encode(tones.tobytes() + np.packbits(signs).tobytes()).decode()


def of_pixels(pixels: np.ndarray) -> str:
    return of_thumbnail(images.thumbnail(pixels))


def of_file(path: Path) -> str:
    return of_thumbnail(thumbnail(images.read(path, DECODED_SIDE)))


def is_fingerprint(identity: str) -> bool:
    return len(identity) == LENGTH and identity.startswith(PREFIX)


def identities(photos: Iterable[Identified]) -> list[str]:
    """What a model stores about the photos that it has seen."""
    return sorted({identity for photo in photos for identity in (photo.digest, photo.fingerprint) if identity})


def digests(known: Iterable[str]) -> list[str]:
    return [identity for identity in known if not is_fingerprint(identity)]


def seen(known: Iterable[str], photos: Sequence[Identified]) -> np.ndarray:
    """Whether each photo, or a copy of it, is among the `known` identities."""
    distinct = set(known)
    same_bytes = np.array([photo.digest in distinct for photo in photos], bool)
    return same_bytes | (find(sorted(distinct), [photo.fingerprint for photo in photos]) >= 0)


def find(known: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """For each fingerprint in `wanted`, the position of a copy in `known`, or -1."""
    found = np.full(len(wanted), -1)
    ours, theirs = pairs(wanted, known)[::-1].T
    found[ours] = theirs
    return found


def pairs(ours: Sequence[str], theirs: Sequence[str]) -> np.ndarray:
    """Positions [N, 2] of copies in the two lists, each of ours with its likest first. A SHA-256 matches nothing."""
    our_places, our_tones, our_signs = _unpack(ours)
    their_places, their_tones, their_signs = _unpack(theirs)
    if not (len(our_places) and len(their_places)):
        return np.zeros((0, 2), int)
    tree = scipy.spatial.KDTree(signatures(their_tones))
    _, nearest = tree.query(signatures(our_tones), CANDIDATES, eps=0.5, distance_upper_bound=0.3, workers=-1)
    a, rank = np.nonzero(nearest < tree.n)
    b = nearest[a, rank]
    is_copy = np.zeros(len(a), bool)
    for start in range(0, len(a), BLOCK):
        block = slice(start, start + BLOCK)
        i, j = a[block], b[block]
        is_copy[block] = _are_copies(our_tones[i], our_signs[i], their_tones[j], their_signs[j])
    return np.column_stack([our_places[a[is_copy]], their_places[b[is_copy]]])


def _unpack(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of the fingerprints, their tones [N, 6, 6], and their packed signs [N, transposed or not, 72]."""
    places = np.flatnonzero([is_fingerprint(text) for text in texts])
    content = base64.b64decode("".join(texts[place].removeprefix(PREFIX) for place in places.tolist()))
    rows = np.frombuffer(content, np.uint8).reshape(-1, CELLS**2 + FREQUENCIES**2 // 8)
    tones = rows[:, : CELLS**2].reshape(-1, CELLS, CELLS).astype(np.float32)
    signs = rows[:, CELLS**2 :]
    transposed = np.unpackbits(signs).reshape(-1, FREQUENCIES, FREQUENCIES).swapaxes(1, 2)
    return places, tones, np.stack([signs, np.packbits(transposed).reshape(signs.shape)], 1)


def signatures(greys: np.ndarray) -> np.ndarray:
    """Alike in all orientations: flips change only the signs of cosine coefficients, and transposing their order."""
    low = np.abs(scipy.fft.dctn(greys.astype(np.float32), axes=(1, 2), norm="ortho")[:, :CELLS, :CELLS])
    rows, columns = np.triu_indices(CELLS)
    sums = (low[:, rows, columns] + low[:, columns, rows])[:, 1:]
    return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1)


def _are_copies(tones: np.ndarray, signs: np.ndarray, other_tones: np.ndarray, other_signs: np.ndarray) -> np.ndarray:
    rows, columns = np.indices((FREQUENCIES, FREQUENCIES)) % 2
    tones, other_tones = np.moveaxis(tones, 0, -1), np.moveaxis(other_tones, 0, -1)
    is_copy = np.zeros(len(signs), bool)
    for orientation in range(8):
        # Reversing an axis negates the odd frequencies along it.
        negated = np.packbits((rows * bool(orientation & FLIP)) ^ (columns * bool(orientation & MIRROR)))
        differing = signs[:, 0] ^ negated ^ other_signs[:, int(bool(orientation & TRANSPOSE))]
        correlation = 1 - 2 * np.bitwise_count(differing.view(np.uint64)).sum(1) / FREQUENCIES**2
        error = np.sqrt(np.square(orient(tones, orientation) - other_tones).mean((0, 1)))
        for least, most in LIMITS:
            is_copy |= (correlation >= least) & (error <= most)
    return is_copy
