"""Pascal VOC XML as LabelImg reads and writes it. Corners are 0-based pixel edges."""

from html import escape
from pathlib import Path

from lxml import etree

from riceleaf_tools.formats.labels import MAX_BYTES, Labels, Proposal, number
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
    <difficult>{:d}</difficult>
    <bndbox>
      <xmin>{:.10g}</xmin>
      <ymin>{:.10g}</ymin>
      <xmax>{:.10g}</xmax>
      <ymax>{:.10g}</ymax>
    </bndbox>
  </object>
"""


def read(path: Path) -> Labels:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(files.read_bytes(path, MAX_BYTES).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path}: the XML is damaged or cut short ({error.msg})") from None
    if (dtd := root.getroottree().docinfo.internalDTD) is not None and (dtd.entities() or dtd.system_url):
        raise UserError(f"{path}: XML with entities is refused")
    for tag in {element.tag for element in root.iter(etree.Element)}:
        if tag != (plain := tag.rpartition("}")[2].lower()):
            for element in root.iter(tag):
                element.tag = plain
    if root.tag != "annotation":
        raise UserError(f"{path}: not Pascal VOC, whose root is <annotation>, not <{root.tag}>")

    corners, names, difficult = [], [], []
    for item in root.iter("object"):
        parts = {child.tag: child for child in item}
        if not (name := _text(parts.get("name"))):
            raise UserError(f"{path}, line {item.sourceline}: a box has no class name")
        edges = _texts(parts.get("bndbox"))
        try:
            corners.append([number(edges.get(corner), f"<{corner}>") for corner in CORNERS])
        except UserError as error:
            raise UserError(f"{path}, line {item.sourceline}: {error}") from None
        names.append(name)
        difficult.append(_text(parts.get("difficult")).lower() in ("1", "true", "yes"))
    boxes = Boxes.of(corners, names, difficult=difficult)
    size = _texts(root.find("size"))
    width, height = (number(size.get(side) or 0, f"{path}: <{side}>") for side in ("width", "height"))
    filename = _texts(root).get("filename", "")
    return Labels(path, boxes, (width, height), filename=filename, proposal=_proposal(root, boxes, path))


def _text(element: etree._Element | None) -> str:
    return "" if element is None else (element.text or "").strip()


def _texts(element: etree._Element | None) -> dict[str, str]:
    return {} if element is None else {child.tag: (child.text or "").strip() for child in element}


def _proposal(root: etree._Element, boxes: Boxes, path: Path) -> Proposal | None:
    """LabelImg drops our element when it saves, and any other editor breaks its seal: both make the file a person's."""
    made = root.find("source/proposal")
    if made is None or root.get("verified") == "yes" or made.get("seal") != _seal(boxes):
        return None
    return Proposal(number(made.get("doubt"), f"{path}: doubt"), made.get("usable") == "yes", made.get("teacher", ""))


def _seal(boxes: Boxes) -> str:
    return files.digest([boxes.xyxy.round(2).tolist(), boxes.names.tolist(), boxes.difficult.tolist()])[:16]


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
            f'seal="{_seal(boxes)}"/>'
        )
    rows = zip(boxes.names, truncated(boxes, size), boxes.difficult.tolist(), boxes.xyxy.round(2).tolist(), strict=True)
    objects = "".join(OBJECT.format(escape(name, quote=False), cut, hard, *xyxy) for name, cut, hard, xyxy in rows)
    return DOCUMENT.format(_printable(photo.parent.name), _printable(photo.name), source, *size, objects).encode()
