"""CVAT's own XML, "for images" and "for video": one file for many photos."""

from collections import defaultdict
from pathlib import Path

from lxml import etree

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import Draft, Labels, frame_of, number
from riceleaf_tools.util.errors import UserError

ROOT = "annotations"
MEASURES = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "mask": ("left", "top", "width", "height"),
}


def read(root: etree._Element, path: Path) -> list[Labels]:
    found = []
    for image in root.iterfind("image"):
        frame = frame_of(image.get("width"), image.get("height"), f"{path}, line {image.sourceline}")
        draft = Draft(path, image.attrib["name"], frame)
        for shape in image:
            _add(draft, shape, shape.get("label", ""))
        found.append(draft.finish(subset=image.get("subset", ""), lists_all=True))
    return found + _frames(root, path)


def _frames(root: etree._Element, path: Path) -> list[Labels]:
    """A track holds one object's shape in each frame of a video. CVAT saves the frames by their numbers."""
    drawn = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1":
                drawn[track.get("subset", ""), int(shape.attrib["frame"])].append((shape, track.get("label", "")))
    sizes = {(size.findtext("width"), size.findtext("height")) for size in root.iter("original_size")}
    frame = frame_of(*sizes.pop(), path) if len(sizes) == 1 else None
    found = []
    for (subset, position), own in drawn.items():
        draft = Draft(path, f"frame_{position:06d}", frame)
        for shape, name in own:
            _add(draft, shape, name)
        found.append(draft.finish(subset=subset))
    return found


def _add(draft: Draft, shape: etree._Element, name: str) -> None:
    where = f"{draft.source}, line {shape.sourceline}"
    values = [number(shape.get(key), f"{where}: {key}") for key in MEASURES.get(shape.tag, ())]
    degrees = number(shape.get("rotation", 0), f"{where}: rotation")
    match shape.tag:
        case "box" if degrees:
            draft.add(name, shapes.within(shapes.turned(values, degrees), draft.frame))
        case "box":
            draft.add(name, values)
        case "ellipse":
            draft.add(name, shapes.within(shapes.ellipse(*values, degrees), draft.frame))  # type: ignore[call-arg]
        case "mask":
            draft.add(name, shapes.from_corner(*values))
        case "polygon" | "polyline":
            words = shape.get("points", "").replace(";", ",").split(",")
            points = [number(word, f"{where}: a point") for word in words]
            draft.add(name, shapes.around(points), polygon=points if shape.tag == "polygon" else None)
        case "tag":
            draft.tags.append(name)
        case "points" | "skeleton":
            draft.ignore("a point")
        case _:
            raise UserError(f"{where}: a <{shape.tag}> cannot be read as a box. Draw it as a rectangle or a polygon")
