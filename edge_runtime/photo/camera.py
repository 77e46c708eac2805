"""Take a photo with a USB camera, a Raspberry Pi camera or, as a stand-in, a video file."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from glob import glob
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from edge_runtime.errors import EdgeDermError
from edge_runtime.support.extras import how_to_install
from edge_runtime.support.progress import note

if TYPE_CHECKING:
    from edge_runtime.photo import Pixels

PI_CAMERA = "pi"
# A camera holds its first exposure for a while before it adjusts, so steady is not yet settled.
_LEAST_FRAMES, _STEADY_FRAMES, _MOST_FRAMES = 30, 8, 120
_STEADY_LEVELS = 4
_BLACK_LEVEL = 8
_JUDGED_SIDE = 480


class CameraError(EdgeDermError):
    """A camera gives no photo."""


def capture(source: str) -> Pixels:
    """An RGB photo from a camera's number, `pi`, or the path of a device or a video."""
    frames = _pi_frames() if source == PI_CAMERA else _opencv_frames(source)
    with closing(frames):
        photo = sharpest_once_settled(frames)
    if photo is None:
        raise CameraError(f"camera {source}: it gives no pictures")
    return np.ascontiguousarray(photo)


def sharpest_once_settled(frames: Iterable[Pixels]) -> Pixels | None:
    """The sharpest frame since the exposure or the white balance last moved."""
    best, best_sharpness, level, steady = None, 0.0, np.full(3, np.inf), 0
    for count, frame in enumerate(islice(frames, _MOST_FRAMES), 1):
        image = Image.fromarray(frame)
        # Averaged down, so that sensor noise does not count as detail.
        small = np.asarray(image.reduce(max(1, min(image.size) // _JUDGED_SIDE)), np.float32)
        colour, sharpness = small.mean((0, 1)), _sharpness(small[..., 1])
        if np.abs(colour - level).max() > _STEADY_LEVELS:
            level, steady = colour, 0
        if steady == 0 or sharpness > best_sharpness:
            best, best_sharpness = frame, sharpness
        steady += 1
        if count >= _LEAST_FRAMES and steady >= _STEADY_FRAMES and level.max() > _BLACK_LEVEL:
            break
        if count == _MOST_FRAMES:
            note("warning: the picture did not settle; check the light and hold the camera still")
    return best


def usb_cameras() -> dict[int, str]:
    """Each camera's number and name. A Pi's codecs and a camera's metadata nodes are left out."""
    cameras = {}
    for node in map(Path, glob("/sys/class/video4linux/video*")):
        if "/usb" in str(node.resolve()) and (node / "index").read_text().strip() == "0":
            name = (node / "name").read_text(errors="replace").strip()
            cameras[int(node.name.removeprefix("video"))] = name
    return dict(sorted(cameras.items()))


def opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise CameraError(
            f"a USB camera or a video needs OpenCV ({error}); {how_to_install('camera')}"
        ) from error
    return cv2


def picamera() -> Any:
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise CameraError(
            f"the Pi's camera needs picamera2 ({error}); run `sudo apt install python3-picamera2`, "
            "and make the environment with --system-site-packages"
        ) from error
    except ValueError as error:  # Bookworm built simplejpeg for an older NumPy than ours.
        raise CameraError(
            f"picamera2 does not load ({error}); "
            "run: pip install --ignore-installed --no-deps simplejpeg"
        ) from error
    return Picamera2


def pi_camera_model() -> str:
    """picamera2 also lists USB cameras, after the modules, so camera 0 is a module if any is."""
    for each in picamera().global_camera_info():
        if "/usb" not in each["Id"]:
            return str(each.get("Model", "unnamed"))
    raise CameraError(
        f"camera {PI_CAMERA}: none is connected; "
        "check the ribbon cable, or give a USB camera by its number"
    )


def _sharpness(grey: Any) -> float:
    """The mean square of the Laplacian."""
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    return float(np.square(around - 4 * grey[1:-1, 1:-1]).sum() / grey.size)


def _opencv_frames(source: str) -> Generator[Pixels, None, None]:
    is_number = source.isdecimal() and len(source) < 4
    # OpenCV would also open a network address or a pipeline.
    if not is_number and not os.path.exists(source):
        raise CameraError(f"camera {source}: give a camera's number, {PI_CAMERA} or a video file")
    camera = opencv().VideoCapture(int(source) if is_number else os.path.abspath(source))
    try:
        if not camera.isOpened():
            raise CameraError(f"camera {source}: {_why_closed(source, is_number)}")
        while (frame := camera.read()[1]) is not None:
            yield frame[..., ::-1]  # OpenCV's order is blue, green, red.
    finally:
        camera.release()


def _why_closed(source: str, is_number: bool) -> str:
    path = f"/dev/video{int(source)}" if is_number else source
    if not os.path.exists(path):
        return "no such camera; `edge-derm doctor` lists those that it finds"
    if not path.startswith("/dev/"):
        return "not a video that OpenCV can read"
    if not os.access(path, os.R_OK | os.W_OK):
        return "permission denied; run `sudo usermod -aG video $USER`, and log in again"
    return "it does not open; another program may be using it"


def _pi_frames() -> Generator[Pixels, None, None]:
    try:
        pi_camera_model()
        with picamera()() as camera:
            # Half size keeps the whole field of view, at a higher frame rate.
            size = tuple(side // 4 * 2 for side in camera.sensor_resolution)
            # picamera2 names a format from its last byte: BGR888 is red, green, blue.
            stream = {"format": "BGR888", "size": size}
            camera.configure(camera.create_still_configuration(stream, buffer_count=2))
            camera.start()
            if "AfMode" in camera.camera_controls:
                camera.autofocus_cycle()
            while True:
                yield camera.capture_array("main")
    except (OSError, RuntimeError) as error:
        raise CameraError(f"camera {PI_CAMERA}: {error}") from error
