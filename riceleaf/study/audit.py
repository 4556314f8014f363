"""The manifests: which photo had which role in each fold, and which photos each trained thing really saw."""

from collections.abc import Iterator
from pathlib import Path

from detect_tf import checkpoint
from riceleaf.pipeline.plan import ARMS, LABELS, RECORDS, Plan, load_photos
from riceleaf.study import leaky, scoring
from riceleaf_tools.data import fingerprints, records
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files, tables
from riceleaf_tools.util.errors import UserError

ROLES = Path("roles.csv")
SEEN = Path("trained_on.csv")


def _roles(fold: str, is_leaky: bool) -> Iterator[tuple[str, int, str, str]]:
    """Split, scene, file and digest of each photo, and of each copy that a paper's order made."""
    for photo in load_photos(Path(fold)):
        yield "original" if is_leaky else photo.split or "", photo.scene, str(photo.path), photo.digest
    for split in ("train", "val", "test") if is_leaky else ():
        classes = label_map.read(fold / RECORDS / records.LABEL_MAP)
        for copy in records.read(fold / RECORDS / f"{split}.record", classes):
            yield split, copy.scene, f"{fold}/copies/{copy.name}", copy.digest


def _trained(plan: Plan, fold: str) -> Iterator[tuple[str, list[str]]]:
    """As each thing recorded it while it was made, and not as the plan meant it."""
    for name in plan.gans:
        yield name, files.read_json(Path(fold, name, "training.json"))["trained_on"]
    for name in plan.sources:
        yield name, files.read_json(fold / LABELS / f"{name}.json")["trained_on"]
    for name in plan.trainings:
        if files.read_json(fold / ARMS / name / "result.json"):
            yield f"{ARMS}/{name}", checkpoint.read_header(fold / ARMS / name / checkpoint.BEST).trained_on


def write(plan: Plan) -> dict[str, tuple[int, int]]:
    """Returns, for each fold, how many of the scenes that it is scored on were trained on, and how many there are."""
    roles = []
    seen = []
    counts = {}
    for fold, protocol in plan.folds.items():
        own = list(_roles(fold, protocol in leaky.ORDERS))
        scenes = {digest: scene for _, scene, _, digest in own}
        trained = [(thing, digest) for thing, known in _trained(plan, fold) for digest in fingerprints.digests(known)]
        reached = {scenes[digest]: thing for thing, digest in trained if digest in scenes}
        for split, scene, file, _ in own if protocol not in leaky.ORDERS else ():
            if split != "train" and scene in reached:
                raise UserError(f"{fold}/{reached[scene]}: saw the scene of {file}, which is held out. Delete {fold}")
        scored = {scene for split, scene, _, _ in own if split == scoring.held_out_split(protocol)}
        counts[fold] = len(scored & reached.keys()), len(scored)
        roles += [(fold, *row) for row in own]
        seen += [(fold, *row) for row in trained]
    tables.write_csv(ROLES, ["part", "split", "scene", "file", "sha256"], roles)
    tables.write_csv(SEEN, ["part", "thing", "sha256"], seen)
    return counts
