import sys
from itertools import count, repeat
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from edge_runtime.cli import doctor_checks
from edge_runtime.engines import hardware
from edge_runtime.photo import camera
from edge_runtime.photo.camera import CameraError, capture, sharpest_once_settled

INFER = ("infer", "--model", "lite")
RED = (200, 30, 20)
USB_SCOPE = {"Model": "Scope", "Id": "/base/scb/pcie@7d500000/pci@0,0/usb@0,0-1.3:1.0-1b3f:2002"}


@pytest.fixture(scope="module")
def sharp(example):
    with Image.open(example) as image:
        return np.asarray(image.convert("RGB"))


@pytest.fixture(scope="module")
def blurred(sharp):
    return np.asarray(Image.fromarray(sharp).filter(ImageFilter.GaussianBlur(3)))


def exposed(frame, gain):
    return (frame * float(gain)).clip(0, 255).astype(np.uint8)


def video(path, frames):
    """Lossless, and through OpenCV's own order of colours."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return str(path)


def test_red_stays_red(tmp_path):
    photo = capture(video(tmp_path / "red.avi", [np.full((48, 64, 3), RED, np.uint8)] * 3))
    assert (photo.shape, tuple(photo[24, 32])) == ((48, 64, 3), RED)


def test_infer_classifies_the_sharpest_settled_frame(
    edge_derm, classifier, sharp, blurred, tmp_path
):
    settling = [exposed(sharp, gain) for gain in (0, 0.3, 0.6, 1.2, 1.1)]
    path = video(tmp_path / "lesion.avi", [*settling, *[blurred] * 4, sharp, *[blurred] * 3])
    (answer,) = edge_derm(*INFER, "--camera", path, "--json").lines
    assert answer["image"] == "<camera>"
    assert answer["probabilities"] == pytest.approx(classifier.predict(sharp).scores, abs=1e-6)


@pytest.mark.parametrize(("gain", "held"), [(0.5, 20), (1.2, 20), (0, 60)])
def test_a_first_exposure_that_is_held_is_waited_out(sharp, blurred, gain, held):
    frames = iter([*[exposed(sharp, gain)] * held, *[blurred] * 40])
    assert sharpest_once_settled(frames) is blurred
    assert len(list(frames)) >= 30


def test_a_picture_that_never_settles_ends_with_a_warning(sharp, capsys):
    small = sharp[:48, :64]
    flicker = (small if number % 2 else small // 2 for number in count())
    assert sharpest_once_settled(flicker) is small
    assert "did not settle" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("63", "camera 63: no such camera"),
        ("gone.avi", "camera gone.avi: give a camera's number, pi or a video file"),
        ("notes.avi", "camera notes.avi: not a video that OpenCV can read"),
    ],
)
def test_a_camera_that_does_not_open_is_one_line(edge_derm, tmp_path, source, message):
    (tmp_path / "notes.avi").write_text("not a video")
    done = edge_derm(*INFER, "--camera", source, cwd=tmp_path)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize(
    ("module", "source", "fix"),
    [("cv2", "0", r'pip install "\.\[camera\]"'), ("picamera2", "pi", "python3-picamera2")],
)
def test_a_missing_library_is_named(monkeypatch, module, source, fix):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CameraError, match=fix):
        capture(source)


@pytest.fixture
def pi_camera(monkeypatch):
    """A stand-in that looks at something red, and orders its bytes as picamera2 does."""
    events = []

    class Picamera2:
        connected = ({"Model": "imx708", "Id": "/base/soc/i2c0mux/i2c@1/imx708@1a"}, USB_SCOPE)
        sensor_resolution = (130, 98)
        camera_controls = ("AfMode",)

        @classmethod
        def global_camera_info(cls):
            return list(cls.connected)

        def __enter__(self):
            return self

        def __exit__(self, *error):
            events.append("close")

        def create_still_configuration(self, main, buffer_count):
            return main

        def configure(self, main):
            colour = {"BGR888": RED, "RGB888": RED[::-1]}[main["format"]]
            self.frames = repeat(np.full((*main["size"][::-1], 3), colour, np.uint8))

        def start(self):
            events.append("start")

        def autofocus_cycle(self):
            events.append("focus")

        def capture_array(self, stream):
            return next(self.frames)

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    return Picamera2, events


def test_red_stays_red_on_the_pi_camera(pi_camera):
    photo = capture("pi")
    assert (photo.shape, tuple(photo[0, 0])) == ((48, 64, 3), RED)
    assert pi_camera[1] == ["start", "focus", "close"]


@pytest.mark.parametrize("connected", [(), (USB_SCOPE,)])
def test_an_absent_pi_camera_is_an_error(pi_camera, monkeypatch, connected):
    pi_camera[0].connected = connected
    with pytest.raises(CameraError, match="none is connected"):
        capture("pi")
    monkeypatch.setattr(hardware, "board", lambda: "Raspberry Pi 5 Model B")
    *_, pi = doctor_checks.cameras()
    assert (pi.subject, pi.state) == ("pi camera", "missing")


def test_doctor_lists_cameras_and_not_codecs(pi_camera, monkeypatch, tmp_path):
    nodes = {"usb1/video2": ("Scope", 0), "usb1/video3": ("Scope", 1), "soc/video10": ("codec", 0)}
    for place, (name, index) in nodes.items():
        (tmp_path / place).mkdir(parents=True)
        (tmp_path / place / "name").write_text(f"{name}\n")
        (tmp_path / place / "index").write_text(f"{index}\n")
    monkeypatch.setattr(camera, "glob", lambda pattern: [tmp_path / place for place in nodes])
    monkeypatch.setattr(hardware, "board", lambda: "Raspberry Pi 4 Model B")
    assert camera.usb_cameras() == {2: "Scope"}
    usb, _, pi = doctor_checks.cameras()
    assert ("Scope" in usb.detail, pi.detail) == (True, "--camera pi: imx708")
