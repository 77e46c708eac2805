"""What this machine is, from files that are quick to read."""

import os
import platform
import sys
from contextlib import suppress
from glob import glob

_BOARD_FILES = ("/proc/device-tree/model", "/sys/class/dmi/id/product_name")
_DEVICES = {
    "gpu": (
        *("/dev/dri/renderD*", "/dev/nvidia[0-9]*", "/dev/nvgpu", "/dev/nvhost-gpu"),
        *("/dev/mali*", "/dev/kgsl-3d0", "/dev/dxg"),
    ),
    "npu": ("/dev/accel/accel*", "/dev/fastrpc-cdsp*", "/dev/adsprpc-smd", "/dev/apusys"),
}
_VULKAN_VARIABLES = ("VK_ICD_FILENAMES", "VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES")


def board() -> str | None:
    for path in _BOARD_FILES:
        with suppress(OSError), open(path, errors="replace") as file:
            return file.read().strip("\0\n ")
    return None


def is_raspberry_pi() -> bool:
    return (board() or "").startswith("Raspberry Pi")


def processor() -> list[str]:
    """The lines that name the CPU and its instructions."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        wanted = ("model name", "flags", "Features", "CPU part")
        return sorted({line for line in lines if line.startswith(wanted)})
    return [platform.node(), platform.machine()]


def signs_of(accelerator: str) -> list[str]:
    """Why there may be a `gpu` or an `npu` here. With no sign, `auto` does not try it."""
    signs = sorted(device for pattern in _DEVICES[accelerator] for device in glob(pattern))
    if accelerator == "gpu":
        signs += [os.environ[name] for name in _VULKAN_VARIABLES if os.environ.get(name)]
        if sys.platform in ("darwin", "win32"):  # They have a GPU, and no device file for it.
            signs.append(sys.platform)
    return signs
