"""Which boxes `annotate` shows for a photo, and where it saves them."""

from pathlib import Path

from riceleaf_tools.data.dataset import Dataset, Photo
from riceleaf_tools.formats import cvat, labels, voc
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes


def destinations(data: Dataset) -> dict[Photo, Path]:
    """Each photo's own VOC file, or else a new one where its folder's other photos keep theirs."""
    xml_files = {p.label_file for p in data.photos if p.label_file and p.label_file.suffix.lower() == ".xml"}
    voc_files = {path for path in xml_files if voc.parse(path).tag != cvat.ROOT}  # CVAT's holds other photos too.
    own = {photo: photo.label_file for photo in data.photos if photo.label_file and photo.label_file in voc_files}
    folders = {photo.path.parent: path.parent for photo, path in own.items()}

    def new(photo: Path) -> Path:
        path = folders.get(photo.parent, photo.parent) / f"{photo.stem}.xml"
        return photo.with_suffix(".xml") if path.exists() else path  # That one would be another photo's.

    return {photo: own.get(photo) or new(photo.path) for photo in data.photos}


def current_boxes(photo: Photo, destination: Path) -> Boxes:
    """Those saved last, a doubtful proposal's too. An old proposal never hides a person's labels in another format."""
    boxes = photo.boxes
    if destination.exists() and (destination == photo.label_file or voc.is_persons(destination)):
        boxes, _ = labels.fit(voc.read(destination), photo.size, images.read(photo.path, 1).orientation)
    return boxes or Boxes.of()
