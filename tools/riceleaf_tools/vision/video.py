"""Frames from a video file or a camera, upright, and a video from frames."""

import itertools
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import ahead

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".3gp", ".mpg", ".mpeg", ".wmv", ".mts", ".m2ts", ".flv"}
CAMERA = re.compile(r"camera(?::(\d{1,3}))?|(\d)")
USUAL_RATE = 30.0  # For a source that states none.
CLOCK = 90_000  # Ticks a second in what we write. The usual frame rates divide it.
SLACK = 0.02  # Of the length that a file states, which may be rounded.
SOUND_DELAY = 0.2  # Seconds that an audio encoder may add to it.


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_camera(path: Path) -> bool:
    """`camera`, `camera:1` or a bare digit, unless a file has that name."""
    return bool(CAMERA.fullmatch(str(path))) and not path.exists()


class Source:
    """What a file and a camera share."""

    def __init__(self, rate: float | None, count: int = 0) -> None:
        self.rate = rate if rate and 0 < rate <= 1000 else USUAL_RATE
        self.count = count  # As stated, or 0. It may be wrong.
        self.times: list[float] = []  # Of each frame read so far, in seconds.
        self.fault: str | None = None  # Known once the frames have ended.

    def frames(self) -> Iterator[np.ndarray]:
        """RGB. The next is decoded while the caller works on this one."""
        decoded = self._decoded()
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, decoded, None)
            while (pixels := coming.result()) is not None:
                coming = pool.submit(next, decoded, None)
                yield pixels

    def _decoded(self) -> Iterator[np.ndarray]:
        raise NotImplementedError


class Camera(Source):
    def __init__(self, path: Path) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self.name = str(path).replace(":", "")
        self._capture = cv2.VideoCapture(int(self.name.removeprefix("camera") or 0))
        if not self._capture.isOpened():
            raise UserError(f"{path}: no such camera, or in use")
        self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # Drop frames rather than fall behind.
        super().__init__(self._capture.get(cv2.CAP_PROP_FPS))

    def _decoded(self) -> Iterator[np.ndarray]:
        try:
            while (pixels := self._capture.read()[1]) is not None:
                self.times.append(time.monotonic())
                yield cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
            self.fault = f"the camera stopped after {len(self.times)} frames"
        finally:
            self._capture.release()


class File(Source):
    def __init__(self, path: Path) -> None:
        import av

        path.open("rb").close()  # Python names the cause better than FFmpeg.
        try:
            # A playlist in disguise must not reach the network.
            self._container = av.open(f"file:{path.absolute()}", options={"protocol_whitelist": "file"})
        except av.FFmpegError:
            raise UserError(f"{path}: not a video in a known format, or damaged") from None
        stream: Any = self._container.streams.best("video")
        if stream is None or stream.codec_context is None:
            self._container.close()
            raise UserError(f"{path}: holds no video in a known format")
        self._stream = stream
        self._seconds = (self._container.duration or 0) / av.time_base
        self._end = 0.0  # Of the last packet read, of any stream.
        self._is_damaged = False
        self._sound_delay = SOUND_DELAY if self._container.streams.audio else 0.0
        super().__init__(float(stream.average_rate or stream.guessed_rate or 0))
        self.count = stream.frames or round(self._seconds * self.rate)
        if self._container.format.name == "avi":  # FFmpeg shortens a cut AVI's duration, but not its count.
            self._seconds = float(stream.frames * stream.time_base)

    def _decoded(self) -> Iterator[np.ndarray]:
        from av.video.reformatter import VideoReformatter

        converter = VideoReformatter()
        with self._container:
            for frame in self._raw_frames():
                self.times.append(self._time(frame.time))
                pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
        self.fault = self._fault()

    def _raw_frames(self) -> Iterator[Any]:
        """Goes on past a broken packet, so that the rest of the clip is not lost."""
        import av

        try:
            for packet in self._container.demux():
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    self._end = max(self._end, float((start + (packet.duration or 0)) * packet.time_base))
                if packet.stream is self._stream:
                    self._is_damaged |= packet.is_corrupt
                    yield from self._frames_in(packet)
        except av.FFmpegError:
            self._is_damaged = True
            yield from self._frames_in(None)

    def _frames_in(self, packet: Any) -> list[Any]:
        import av

        try:
            return list(self._stream.decode(packet))
        except av.FFmpegError:
            self._is_damaged |= bool(self.times)  # A whole clip may start between two key frames.
            return []

    def _time(self, stated: float | None) -> float:
        if not self.times:
            return stated or 0.0
        return stated if stated is not None and stated > self.times[-1] else self.times[-1] + 1 / self.rate

    def _fault(self) -> str | None:
        """Judged by time, since a trimmed clip, or one of uneven rate, rightly has other frames than it states."""
        longest_frame = max(np.diff(self.times).max(initial=0), 1 / self.rate)
        is_short = self._seconds - self._end > max(1.5 * longest_frame, SLACK * self._seconds, self._sound_delay)
        if self.times and not (is_short or self._is_damaged):
            return None
        return f"damaged or cut short: {len(self.times)} frames could be read"


def source(path: Path) -> Source:
    return Camera(path) if is_camera(path) else File(path)


def record(path: Path, rate: float, frames: Iterator[np.ndarray], times: Sequence[float] = ()) -> None:
    """Write RGB frames as H.264 in MP4, which browsers play. Each is encoded while the next is made.

    `times` holds each frame's time in seconds, by when that frame comes. Without it they are evenly spaced.
    """
    import av

    if (first := next(frames, None)) is None:
        return
    height, width = first.shape[:2]

    def encode(numbered: tuple[int, np.ndarray]) -> None:
        index, pixels = numbered
        frame = av.VideoFrame.from_ndarray(_yuv(pixels), "yuv420p")
        frame.time_base = Fraction(1, CLOCK)
        frame.pts = round(CLOCK * (times[index] - times[0] if times else index / rate))
        container.mux(stream.encode(frame))

    with files.atomic(path) as scratch:
        try:
            with av.open(f"file:{scratch.absolute()}", "w", "mp4", {"movflags": "faststart"}) as container:
                options = {"preset": "ultrafast", "crf": "23", "colorspace": "smpte170m"}
                stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
                stream.codec_context.width = width + width % 2
                stream.codec_context.height = height + height % 2
                stream.codec_context.time_base = Fraction(1, CLOCK)
                for _ in ahead(encode, enumerate(itertools.chain([first], frames)), workers=1, waiting=2):
                    pass
                container.mux(stream.encode())
        except av.FFmpegError as error:
            raise UserError(f"{path}: could not be written ({error.strerror})") from None


def _yuv(pixels: np.ndarray) -> np.ndarray:
    """Colour is stored at half the size, so an odd side gains a line."""
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)
