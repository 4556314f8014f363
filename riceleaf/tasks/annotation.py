"""LabelImg, mended for today's Python and pointed at a folder through our own reader."""

import os
import sys
from pathlib import Path
from typing import Any

from labelImg import labelImg
from libs import constants
from PyQt5 import QtGui, QtWidgets

from riceleaf.tasks import annotation_files, labelling
from riceleaf_tools.data import dataset
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say


def _round_arguments(owner: type, name: str) -> None:
    """LabelImg passes floats where Qt wants whole numbers, which is an error from Python 3.10 on."""
    original = owner.__dict__[name]

    def rounded(self: Any, *arguments: Any) -> Any:
        return original.__get__(self)(*(round(a) if isinstance(a, float) else a for a in arguments))

    setattr(owner, name, rounded)


for _name in ("drawLine", "drawRect", "drawText"):
    _round_arguments(QtGui.QPainter, _name)
for _owner in (QtWidgets.QAbstractSlider, QtWidgets.QSpinBox):
    _round_arguments(_owner, "setValue")


def queue(data: dataset.Dataset) -> list[dataset.Photo]:
    """Proposals, the most useful first; then unlabelled photos; then those that people have done."""
    others = [photo for photo in data.photos if not photo.proposal]
    return labelling.by_usefulness(data.photos) + sorted(others, key=lambda photo: bool(photo.label_file))


class Window(labelImg.MainWindow):
    def __init__(self, data: dataset.Dataset, classes: list[str]) -> None:
        self.queued = {os.path.abspath(photo.path): photo for photo in queue(data)}  # noqa: PTH100 (as LabelImg does)
        self.destinations = annotation_files.destinations(data)
        self.class_names = classes
        super().__init__()
        self.set_format(constants.FORMAT_PASCALVOC)
        self.last_open_dir = None  # LabelImg remembers these two from an earlier project.
        self.default_save_dir = None
        self.import_dir_images(str(data.roots[0]))
        for action in (self.actions.save_format, self.actions.open):
            action.setEnabled(False)

    def load_predefined_classes(self, _file: Any) -> None:
        self.label_hist += self.class_names

    def scan_all_images(self, folder: str) -> list[str]:
        return list(self.queued) if self.dir_name == folder and not self.m_img_list else super().scan_all_images(folder)

    def show_bounding_box_from_annotation_file(self, file_path: str) -> None:
        """Show the boxes as training sees them: repaired and upright, from any format."""
        if not (photo := self.queued.get(file_path)):
            return super().show_bounding_box_from_annotation_file(file_path)
        path = self.destinations[photo]
        boxes = annotation_files.current_boxes(photo, path)
        if path.exists():
            self.canvas.verified = labelImg.PascalVocReader(str(path)).verified
        rows = zip(boxes.names, boxes.xyxy.round().astype(int).tolist(), boxes.difficult.tolist(), strict=True)
        self.load_labels([(n, [(a, b), (c, b), (c, d), (a, d)], None, None, hard) for n, (a, b, c, d), hard in rows])

    def save_file(self, _value: bool = False) -> None:
        if not (photo := self.queued.get(self.file_path)):
            return super().save_file()
        self._save_file(str(self.destinations[photo]))


def open_window(folder: Path, class_list: Path | None) -> tuple[Any, Window]:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & os.environ.keys():
        raise UserError("LabelImg needs a screen, and there is none (DISPLAY is not set)")
    listed = files.read_text(class_list).splitlines() if class_list else []
    data = dataset.load([folder], skip_bad=True, empty="unlabelled")
    application = QtWidgets.QApplication.instance() or QtWidgets.QApplication(["labelImg"])
    shown = {f".{bytes(name).decode()}" for name in QtGui.QImageReader.supportedImageFormats()}
    shown |= {".jfif", ".jpe", ".mpo"}  # These are JPEG.
    if hidden := [photo for photo in data.photos if photo.path.suffix.lower() not in shown]:
        say(f"Note: LabelImg cannot show {len(hidden)} photos, such as {hidden[0].path}. Save them as JPEG first")
        data.photos = [photo for photo in data.photos if photo.path.suffix.lower() in shown]
    names = [*(line.strip() for line in listed), *data.classes, *data.image_classes]
    window = Window(data, [name for name in dict.fromkeys(names) if name])
    window.show()
    return application, window
