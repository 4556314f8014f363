"""Training photos with more lesions: real ones from other photos, or a GAN's. Their boxes are known by construction."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from riceleaf_tools.data import classes, diseases, fingerprints, proposals, provenance
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.synthesis import hosts, lesions, synthetic
from riceleaf_tools.synthesis.blending import Canvas, look
from riceleaf_tools.util import folders
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import in_threads, say
from riceleaf_tools.vision import drawing, images, tissue
from riceleaf_tools.vision.boxes import Boxes

SHEET = "real_and_blended.png"
REAL_SIDE = 96
REAL_STOCK = 2000
MOST_NEW = 6  # Lesions a photo.
TRIES = 8  # Patches tried for each.
ALIKE = 0.1  # A new lesion is drawn from this share of its class: those most like one of the photo's own.
SHOWN = 12


@dataclass(frozen=True)
class Stock:
    patches: dict[str, list[np.ndarray]]  # By class.
    seen: list[str]  # Identities of the photos that they come from.

    @functools.cached_property
    def looks(self) -> dict[str, np.ndarray]:
        return {name: np.array([look(patch) for patch in some]) for name, some in self.patches.items()}

    def like(self, model: np.ndarray, name: str, rng: np.random.Generator) -> np.ndarray:
        order = np.square(self.looks[name] - look(model)).sum(1).argsort()
        return self.patches[name][rng.choice(order[: max(round(ALIKE * len(order)), lesions.FEWEST)])]

    @staticmethod
    def real(found: dict[Photo, Boxes]) -> "Stock":
        return Stock(lesions.patches(found, REAL_SIDE, REAL_STOCK), fingerprints.identities(found))

    @staticmethod
    def generated(folder: Path) -> "Stock":
        patches = defaultdict[str, list[np.ndarray]](list)
        makers = {}
        paths = [path for path in folders.walk(folder) if images.is_photo(path)]
        for path, picture in zip(paths, in_threads("Reading lesions", images.read, paths), strict=True):
            if picture.mark.get("lesion"):
                if lesions.is_on_leaf(picture.pixels):
                    patches[picture.mark["class"]].append(picture.pixels)
                makers[picture.mark["generator"]] = path
            elif not picture.mark.get("sheet"):
                raise UserError(f"{path}: not a lesion from a GAN that was trained with `--preset lesions`")
        return Stock(
            dict(patches),
            [digest for key, path in makers.items() for digest in provenance.seen(key, path)],
        )


@dataclass(frozen=True)
class Blended:
    pixels: np.ndarray
    old: Boxes
    new: Boxes
    model: np.ndarray  # A close-up of the real lesion that the first new one is like.


def add_lesions(host: Photo, donor: Photo, spots: Boxes, stock: Stock, rng: np.random.Generator) -> Blended | None:
    """New lesions take the classes and about the sizes of the donor's `spots`, so disease and distance stay true.

    The host is the donor itself, or a healthy leaf.
    """
    assert donor.boxes
    models, (old, spots) = lesions.read(donor, donor.boxes, spots)
    if host is donor:
        canvas = Canvas(models, old, spots)
    else:
        pixels, _ = lesions.read(host)
        if (seed := tissue.sample(pixels)) is None:
            return None
        canvas = Canvas(pixels, old := Boxes.of(), Boxes.of([seed], [diseases.HEALTHY]))
    scale = max(canvas.pixels.shape) / max(models.shape)
    sites = []
    chosen = []
    for index in rng.integers(len(spots), size=rng.integers(2, MOST_NEW + 1)):
        if (site := _add_like(canvas, models, spots[[index]], scale, stock, rng)) is not None:
            sites.append(site)
            chosen.append(index)
    if not sites:
        return None
    return Blended(canvas.pixels, old, Boxes.of(sites, spots.names[chosen]), _close_up(models, spots[chosen[:1]]))


def _add_like(
    canvas: Canvas, pixels: np.ndarray, model: Boxes, scale: float, stock: Stock, rng: np.random.Generator
) -> np.ndarray | None:
    """One lesion like `model`, which lies in `pixels`. Each try is smaller, in case room is what is lacking."""
    [xyxy], [name], [outline], [own_sides] = model.xyxy, model.names, model.outlines, lesions.sides_of(model)
    own = None if outline is None else lesions.patch_of(pixels, xyxy, outline, REAL_SIDE)
    own = lesions.cut(pixels, xyxy, REAL_SIDE) if own is None else own
    add = canvas.add if outline is None else canvas.add_along_leaf
    for attempt in range(TRIES):
        sides = scale * own_sides * rng.uniform(0.9, 1.15, 2) * (1 - 0.4 * attempt / TRIES)
        width, height = np.maximum(sides.round(), lesions.SMALLEST).astype(int)
        if (site := add(stock.like(own, name, rng), width, height, rng)) is not None:
            return site
    return None


def write(
    candidates: Sequence[Photo], out: Path, count: int, generated: Path | None = None, seed: int = 0
) -> Counter[str]:
    """Write up to `count` labelled photos with the lesions in `generated`, or else real ones. Counts them by class."""
    found = lesions.find(candidates)
    stock = _stock(candidates, found, generated)
    spotted = _in_stock(found, stock)
    if not spotted:
        say(f"Note: {generated} holds no lesion on leaf tissue of a class that these photos have")
    names = sorted(set(map(_class_of, spotted)))
    donors = {name: [photo for photo in spotted if _class_of(photo) == name] for name in names}
    healthy = hosts.healthy(candidates)
    synthetic.check_folders(names, out)

    written = Counter[str]()
    examples: dict[str, list[Blended]] = {name: [] for name in names[:SHOWN]}
    with synthetic.replacing(out, "blend", [SHEET]) as image_set:
        key = provenance.record(out, [*stock.seen, *fingerprints.identities([*spotted, *healthy])])

        def blend(number: int, turn: hosts.Turn) -> Blended | None:
            rng = np.random.default_rng([seed, number])
            own = donors[turn.name]
            donor = turn.host if turn.host in spotted else own[rng.integers(len(own))]
            if made := add_lesions(turn.host, donor, spotted[donor], stock, rng):
                _save(image_set, made, turn.name, number, key)
            return made

        for name, made in _in_rounds(blend, hosts.Rota(donors, healthy, seed), count):
            written[name] += 1
            if name in examples and len(examples[name]) < SHOWN:
                examples[name].append(made)
        drawing.save_sheet(out / SHEET, _sheet({name: some for name, some in examples.items() if some}))
    diseased = {_class_of(photo) for photo in candidates if photo.boxes and not diseases.is_healthy(_class_of(photo))}
    if left := sorted(diseased - {"", *written}):
        say(f"Note: no photo of {', '.join(left)} got a lesion: their boxes are large or few, or the leaf has no room")
    return written


def _class_of(photo: Photo) -> str:
    return photo.image_class or ""


def _stock(candidates: Sequence[Photo], found: dict[Photo, Boxes], generated: Path | None) -> Stock:
    """The lesions to blend, under the photos' own spelling of their classes."""
    stock = Stock.generated(generated) if generated else Stock.real(found)
    if not found or not (generated or stock.patches):
        raise UserError(f"{candidates[0].root}: {lesions.TOO_FEW}")
    if generated:
        provenance.refuse_held_out(stock.seen, candidates, f"{generated} was generated")
    spelling = classes.known_as(stock.patches, {name for boxes in found.values() for name in boxes.names})
    return Stock({spelling[name]: some for name, some in stock.patches.items() if name in spelling}, stock.seen)


def _in_stock(found: dict[Photo, Boxes], stock: Stock) -> dict[Photo, Boxes]:
    """The photos that have lesions of a class in `stock`, with those lesions."""
    in_stock = {photo: boxes[np.isin(boxes.names, list(stock.patches))] for photo, boxes in found.items()}
    return {photo: boxes for photo, boxes in in_stock.items() if len(boxes)}


def _in_rounds(
    blend: Callable[[int, hosts.Turn], Blended | None], rota: hosts.Rota, count: int
) -> Iterator[tuple[str, Blended]]:
    """Up to `count` photos with new lesions, and their classes. A turn that fails goes to the next host."""
    first_number = 1
    while rota and count:
        turns = [rota.take() for _ in range(count)]
        results = in_threads("Blending", lambda job: blend(*job), list(enumerate(turns, first_number)))
        first_number += len(turns)
        failed = set(turns)
        for turn, made in zip(turns, results, strict=True):
            if made:
                failed.discard(turn)
                count -= 1
                yield turn.name, made
        rota.drop(failed)


def _save(image_set: synthetic.ImageSet, made: Blended, name: str, number: int, key: str) -> None:
    path = image_set.save(name, number, made.pixels, {"class": name, "generator": key})
    boxes = Boxes.join([made.old, made.new])
    size = images.size_of(made.pixels)
    proposals.write(image_set.output, path.with_suffix(".xml"), path, size, boxes, Proposal(0, True, key))


def balancing_repeats(real: Sequence[Photo], blended: Sequence[Photo]) -> list[Photo]:
    """Training photos of the classes that got no lesion, as many as keep their share once `blended` are added."""
    train = [photo for photo in real if photo.split == "train" and photo.boxes is not None]
    served = {photo.image_class for photo in blended}
    others = sorted((photo for photo in train if photo.image_class not in served), key=lambda photo: photo.digest)
    count = round(len(others) * len(blended) / max(len(train) - len(others), 1))
    return list(itertools.islice(itertools.cycle(others), count))


def _close_up(pixels: np.ndarray, box: Boxes, side: int = 96) -> np.ndarray:
    centre = box.xyxy.reshape(2, 2).mean(0)
    reach = 0.7 * (box.xyxy[0, 2:] - box.xyxy[0, :2]).max()
    frame = np.concatenate([centre - reach, centre + reach])
    outer = lesions.with_rim(frame)
    inside = box.moved(box.xyxy - np.tile(outer[:2], 2)).resized(outer[2:] - outer[:2], (side, side))
    return drawing.outline(lesions.cut(pixels, frame, side), inside.xyxy, "white")


def _sheet(examples: dict[str, list[Blended]]) -> np.ndarray:
    rows = []
    for name, some in examples.items():
        rows.append((f"{name}: real lesions", [e.model for e in some]))
        rows.append((f"{name}: a blended one like each", [_close_up(e.pixels, e.new[:1]) for e in some]))
        whole = [drawing.outline(e.pixels, e.new.xyxy, "white") for e in some]
        rows.append((f"{name}: those photos, with the blended lesions boxed", whole))
    return drawing.sheet(rows or [("No photo had room for a lesion", [])])
