"""What the device is."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.results import Board
from edge_runtime import __version__
from edge_runtime.engines import hardware
from edge_runtime.engines.litert import RUNTIME
from edge_runtime.support.parallel import usable_cores

_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "numpy", "pillow")
_GOVERNOR = Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")


def describe_board() -> Board:
    processor = _field("model name", "".join(hardware.processor())) or platform.machine()
    memory = _field("MemTotal", system_text(Path("/proc/meminfo"))).removesuffix(" kB")
    runtime, _, runtime_version = RUNTIME.partition(" ")
    versions = {"edge-derm": __version__, "python": platform.python_version()}
    versions[runtime] = runtime_version
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    if release := system_text(Path("/etc/nv_tegra_release")):
        versions["Jetson Linux"] = release.split(", GCID")[0].lstrip("# ")
    return Board(
        name=hardware.board() or processor,
        processor=processor,
        cores=usable_cores(),
        memory_mb=int(memory) * 1024 / 1e6 if memory.isdigit() else None,
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        governor=system_text(_GOVERNOR) or None,
        versions=versions,
    )


def system_text(path: Path) -> str:
    """Empty if the file is missing or cannot be read, as with a sensor that is powered down."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read() or b"").strip("\0\n ")
    return ""


def _field(name: str, text: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.+)$", text, re.MULTILINE)
    return found.group(1) if found else ""
