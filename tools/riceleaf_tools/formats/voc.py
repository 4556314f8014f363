"""Pascal VOC XML as LabelImg reads and writes it. Corners are 0-based pixel edges."""

import re
from dataclasses import replace
from html import escape
from pathlib import Path

from lxml import etree

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import MAX_BYTES, Draft, Labels, Proposal, frame_of, number, seal
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import Boxes

CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Filled in as text, which is faster than building a tree.
DOCUMENT = """\
<annotation>
  <folder>{}</folder>
  <filename>{}</filename>
  <source>
    {}
  </source>
  <size>
    <width>{}</width>
    <height>{}</height>
    <depth>3</depth>
  </size>
  <segmented>0</segmented>
{}</annotation>
"""
OBJECT = """\
  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>{}</truncated>
    <difficult>{:d}</difficult>{}
    <bndbox>
      <xmin>{:.10g}</xmin>
      <ymin>{:.10g}</ymin>
      <xmax>{:.10g}</xmax>
      <ymax>{:.10g}</ymax>
    </bndbox>
  </object>
"""


def parse(path: Path) -> etree._Element:
    """The root of any XML file, with its tags in lower case and without namespaces."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    holds_many = path.stem.lower().startswith("annotations")  # As CVAT names its file.
    content = files.read_bytes(path, files.MAX_TEXT_BYTES if holds_many else MAX_BYTES)
    try:
        root = etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path}: the XML is damaged or cut short ({error.msg})") from None
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or dtd.system_url):
        raise UserError(f"{path}: XML with entities is refused")
    for tag in {element.tag for element in root.iter(etree.Element)}:
        plain = tag.rpartition("}")[2].lower()
        if tag != plain:
            for element in root.iter(tag):
                element.tag = plain
    return root


def read(path: Path) -> Labels:
    return from_tree(parse(path), path)


def from_tree(root: etree._Element, path: Path) -> Labels:
    if root.tag != "annotation":
        raise UserError(f"{path}: not Pascal VOC, whose root is <annotation>, not <{root.tag}>")
    size = _texts(root.find("size")) | _texts(root.find("imagesize"))  # The second is LabelMe's, as CVAT exports it.
    frame = frame_of(size.get("width") or size.get("ncols"), size.get("height") or size.get("nrows"), path)
    draft = Draft(path, _texts(root).get("filename", ""), frame)
    for item in root.iter("object"):
        parts = {child.tag: child for child in item}
        try:
            _add(draft, parts)
        except UserError as error:
            raise UserError(f"{path}, line {item.sourceline}: {error}") from None
    labels = draft.finish(lists_all=_text(root.find("source/annotation")) == "Unknown")  # As CVAT exports it.
    return replace(labels, proposal=_proposal(root, labels.boxes, path))


def _add(draft: Draft, parts: dict[str, etree._Element]) -> None:
    if _is_set(parts.get("deleted")):
        return
    name = _text(parts.get("name"))
    if not name:
        raise UserError("a box has no class name")
    polygon = None
    if "bndbox" not in parts and "polygon" in parts:
        values = [edge for edge in parts["polygon"].iter(etree.Element) if re.fullmatch(r"[xy]\d*", edge.tag)]
        if len(values) % 2 or not values:
            raise UserError("an outline needs an x and a y for each point")
        polygon = [number(_text(value), f"<{value.tag}>") for value in values]
        corners = shapes.around(polygon)
    else:
        edges = _texts(parts["segm"].find("box") if "segm" in parts else parts.get("bndbox"))
        corners = [number(edges.get(corner), f"<{corner}>") for corner in CORNERS]
    if degrees := _rotation(parts.get("attributes")):
        corners = shapes.within(shapes.turned(corners, degrees), draft.frame)
    difficult, crowd = _is_set(parts.get("difficult")), _is_set(parts.get("iscrowd"))
    draft.add(name, corners, difficult=difficult, crowd=crowd, polygon=polygon)


def _rotation(attributes: etree._Element | None) -> float:
    """CVAT writes a turned box as it was before turning."""
    if attributes is None:
        return 0
    values = {_text(item.find("name")): _text(item.find("value")) for item in attributes}
    in_text = re.search(r"\brotation=([^,]+)", _text(attributes))
    return number((in_text[1] if in_text else values.get("rotation")) or 0, "the rotation")


def _is_set(flag: etree._Element | None) -> bool:
    return _text(flag).lower() in ("1", "true", "yes")


def _text(element: etree._Element | None) -> str:
    return "" if element is None else (element.text or "").strip()


def _texts(element: etree._Element | None) -> dict[str, str]:
    return {} if element is None else {child.tag: (child.text or "").strip() for child in element}


def _proposal(root: etree._Element, boxes: Boxes, path: Path) -> Proposal | None:
    """LabelImg drops our element when it saves, and any other editor breaks its seal: both make the file a person's."""
    made = root.find("source/proposal")
    if made is None or root.get("verified") == "yes" or made.get("seal") != seal(boxes):
        return None
    return Proposal(number(made.get("doubt"), f"{path}: doubt"), made.get("usable") == "yes", made.get("teacher", ""))


def is_persons(path: Path) -> bool:
    """Whether `path` holds anything but an untouched proposal. A file that we cannot read is not ours to replace."""
    try:
        return path.exists() and read(path).proposal is None
    except UserError:
        return True


def truncated(boxes: Boxes, size: tuple[int, int]) -> list[int]:
    """LabelImg's flag for a box that touches the edge."""
    return ((boxes.xyxy[:, :2] <= 1) | (boxes.xyxy[:, 2:] >= size)).any(1).astype(int).tolist()


def _printable(name: str) -> str:
    """File names may hold bytes that XML cannot."""
    return escape("".join(letter if letter.isprintable() else "_" for letter in name), quote=False)


def dumps(photo: Path, size: tuple[int, int], boxes: Boxes, proposal: Proposal | None = None) -> bytes:
    source = "<database>Unknown</database>"
    if proposal:
        source = (
            f'<database>model-labelled by riceleaf</database>\n    <proposal doubt="{proposal.doubt:.3f}" '
            f'usable="{"yes" if proposal.usable else "no"}" teacher="{escape(proposal.teacher)}" '
            f'seal="{seal(boxes)}"/>'
        )
    names = [escape(name, quote=False) for name in boxes.names]
    crowd = ["\n    <iscrowd>1</iscrowd>" if flag else "" for flag in boxes.crowd]
    rows = zip(
        names, truncated(boxes, size), boxes.difficult.tolist(), crowd, *boxes.xyxy.round(2).T.tolist(), strict=True
    )
    objects = "".join(OBJECT.format(*row) for row in rows)
    return DOCUMENT.format(_printable(photo.parent.name), _printable(photo.name), source, *size, objects).encode()
