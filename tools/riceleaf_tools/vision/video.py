"""Frames from a video file or a camera, upright, and a video from frames."""

import itertools
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".3gp", ".mpg", ".mpeg", ".wmv", ".mts"}
CAMERA = re.compile(r"camera(?::(\d{1,3}))?|(\d)")
USUAL_RATE = 30.0  # For a source that states none.
WHOLE = 0.9  # Of the frames that a file states, which some formats only estimate.

os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "protocol_whitelist;file"  # A playlist must not reach the network.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def camera_number(path: Path) -> int | None:
    """For `camera`, `camera:1` or a bare digit, unless a file has that name."""
    found = None if path.exists() else CAMERA.fullmatch(str(path))
    return int(found[1] or found[2] or 0) if found else None


class Source:
    def __init__(self, path: Path) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self.path, self.camera = path, camera_number(path)
        if self.camera is None:
            self.capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        else:
            self.capture = cv2.VideoCapture(self.camera)
            self.capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # Drop frames rather than fall behind.
        if not self.capture.isOpened():
            cause = "not a video in a known format, or damaged" if self.camera is None else "no such camera, or in use"
            raise UserError(f"{path}: {cause}")
        self.capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate = self.capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate <= 1000 else USUAL_RATE
        self.count, self.read = max(int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0), 0

    def frames(self) -> Iterator[np.ndarray]:
        """RGB. The next is decoded while the caller works on this one."""

        def grab() -> np.ndarray | None:
            is_there, pixels = self.capture.read()
            return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if is_there else None

        try:
            with ThreadPoolExecutor(1) as pool:
                coming = pool.submit(grab)
                while (pixels := coming.result()) is not None:
                    coming, self.read = pool.submit(grab), self.read + 1
                    yield pixels
        finally:
            self.capture.release()

    def check_whole(self) -> None:
        if self.read < max(WHOLE * self.count, 1):
            raise UserError(f"{self.path}: damaged or cut short: {self.read} of its {self.count} frames could be read")


def record(path: Path, rate: float, frames: Iterator[np.ndarray]) -> None:
    """Write RGB frames as MPEG-4. Each is encoded while the next is made."""
    if (first := next(frames, None)) is None:
        return
    with files.atomic(path) as scratch, ThreadPoolExecutor(1) as pool:
        name, count = str(scratch.absolute()), 0
        writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, images.size_of(first))
        try:
            writing = pool.submit(int)
            for count, pixels in enumerate(itertools.chain([first], frames), 1):  # noqa: B007
                writing.result()
                writing = pool.submit(writer.write, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        finally:
            pool.shutdown()
            writer.release()
        if cv2.VideoCapture(name, cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != count:  # OpenCV raises nothing.
            raise UserError(f"{path}: could not be written whole. Is the disk full?")
