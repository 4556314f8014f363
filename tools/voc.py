"""Pascal VOC XML as LabelImg reads and writes it. Corners are 0-based pixel edges."""

from pathlib import Path

from lxml import etree
from lxml.builder import E

from tools import files
from tools.boxes import Boxes
from tools.errors import UserError
from tools.labels import MAX_BYTES, Labels, Proposal, number

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path) -> Labels:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(files.read_bytes(path, MAX_BYTES).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path}: the XML is damaged or cut short ({error.msg})") from None
    if (dtd := root.getroottree().docinfo.internalDTD) is not None and (dtd.entities() or dtd.system_url):
        raise UserError(f"{path}: XML with entities is refused")
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise UserError(f"{path}: not Pascal VOC, whose root is <annotation>, not <{root.tag}>")

    corners, names, difficult = [], [], []
    for item in root.iter("object"):
        where, fields = f"{path}, line {item.sourceline}", _texts(item)
        if not fields.get("name"):
            raise UserError(f"{where}: a box has no class name")
        edges = _texts(item.find("bndbox"))
        corners.append([number(edges.get(corner), f"{where}: <{corner}>") for corner in CORNERS])
        names.append(fields["name"])
        difficult.append(fields.get("difficult", "").lower() in ("1", "true", "yes"))
    boxes = Boxes.of(corners, names, difficult=difficult)
    size = _texts(root.find("size"))
    width, height = (number(size.get(side) or 0, f"{path}: <{side}>") for side in ("width", "height"))
    filename = _texts(root).get("filename", "")
    return Labels(path, boxes, (width, height), filename=filename, proposal=_proposal(root, boxes, path))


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
    return "".join(letter if letter.isprintable() else "_" for letter in name)


def dumps(photo: Path, size: tuple[int, int], boxes: Boxes, proposal: Proposal | None = None) -> bytes:
    source = E.source(E.database("model-labelled by riceleaf" if proposal else "Unknown"))
    if proposal:
        usable = "yes" if proposal.usable else "no"
        source.append(
            E.proposal(doubt=f"{proposal.doubt:.3f}", usable=usable, teacher=proposal.teacher, seal=_seal(boxes))
        )
    root = E.annotation(
        E.folder(_printable(photo.parent.name)),
        E.filename(_printable(photo.name)),
        source,
        E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3")),
        E.segmented("0"),
    )
    for xyxy, name, hard, cut in zip(boxes.xyxy, boxes.names, boxes.difficult, truncated(boxes, size), strict=True):
        edges = E.bndbox(*(E(corner, f"{value:.10g}") for corner, value in zip(CORNERS, xyxy.round(2), strict=True)))
        flags = E.pose("Unspecified"), E.truncated(str(cut)), E.difficult(str(int(hard)))
        root.append(E.object(E.name(name), *flags, edges))
    return bytes(etree.tostring(root, pretty_print=True, encoding="utf-8"))
