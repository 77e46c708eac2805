"""Load, temperature and throttling, and whether they spoil a run."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

from benchmarks.results import Conditions
from benchmarks.sweep.board import system_text
from edge_runtime.support.parallel import usable_cores
from edge_runtime.support.progress import note

_BUSY_CORES = 0.2
_HOT_CELSIUS = 80  # Where a Raspberry Pi begins to throttle.
_COOL_MARGIN_CELSIUS, _COOLING_SECONDS = 3, 120
# The bits of `vcgencmd get_throttled`. Sixteen places up, they say that it happened since boot.
_PI_FLAGS = ("under-voltage", "frequency cap", "throttling", "soft temperature limit")
_THERMAL_CAP = "thermal frequency cap"


@dataclass(frozen=True)
class Reading:
    at: float
    celsius: float | None
    megahertz: float | None
    throttling: list[str] | None


class Monitor:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._load_average = None
        with suppress(AttributeError, OSError):
            self._load_average = os.getloadavg()[0]
        self._watched_seconds = self._other_seconds = 0.0
        self._history = self._pi_bits() or 0, self._throttle_counts()
        self.readings: list[Reading] = []
        self.read()

    def read(self) -> None:
        clocks = self._numbers("devices/system/cpu/cpufreq/policy*/scaling_cur_freq")
        megahertz = max(clocks) / 1000 if clocks else None
        self.readings.append(Reading(monotonic(), self._celsius(), megahertz, self._throttling()))

    @contextmanager
    def counting_load(self) -> Iterator[None]:
        """Count the processor time that is not this process's or its finished children's."""
        started, others = monotonic(), self._others_so_far()
        try:
            yield
        finally:
            if others is not None and (now := self._others_so_far()) is not None:
                self._watched_seconds += monotonic() - started
                self._other_seconds += now - others

    def cool_down(self) -> None:
        """Wait, for a while, until the board is about as cool as when the run began."""
        first, deadline = self.readings[0].celsius, monotonic() + _COOLING_SECONDS

        def is_warm() -> bool:
            return first is not None and (self._celsius() or 0) > first + _COOL_MARGIN_CELSIUS

        if is_warm():
            note(f"Letting the board cool to {first:.0f} °C, for up to {_COOLING_SECONDS} s")
        while is_warm() and monotonic() < deadline:
            sleep(1)

    def conditions(self) -> Conditions:
        heat = [reading.celsius for reading in self.readings if reading.celsius is not None]
        flags = [reading.throttling for reading in self.readings if reading.throttling is not None]
        watched = self._watched_seconds
        return Conditions(
            load_average=self._load_average,
            other_cores=max(0.0, self._other_seconds / watched) if watched else None,
            first_celsius=heat[0] if heat else None,
            peak_celsius=max(heat, default=None),
            throttling=sorted(set().union(*flags)) if flags else None,
        )

    def _celsius(self) -> float | None:
        zones = (self._root / "sys").glob("class/thermal/thermal_zone*")
        # A Jetson Nano's power chip has no sensor, and always reports 100 degrees.
        real = [zone.name for zone in zones if system_text(zone / "type") != "PMIC-Die"]
        degrees = [n / 1000 for zone in real for n in self._numbers(f"class/thermal/{zone}/temp")]
        return max((value for value in degrees if 0 < value < 150), default=None)

    def _throttling(self) -> list[str] | None:
        """What holds the processor back now, or did since the last reading."""
        (old_bits, old_counts), bits, counts = (
            self._history,
            self._pi_bits(),
            self._throttle_counts(),
        )
        self._history = bits or 0, counts
        active = (bits or 0) | ((bits or 0) & ~old_bits) >> 16
        flags = {flag for place, flag in enumerate(_PI_FLAGS) if active >> place & 1}
        alarms = self._states("class/hwmon/*", "name", "rpi_volt", "in0_lcrit_alarm")
        caps = self._states("class/thermal/cooling_device*", "type", "cpufreq", "cur_state")
        if any(alarms):
            flags.add(_PI_FLAGS[0])
        if any(caps) or sum(counts) > sum(old_counts):
            flags.add(_THERMAL_CAP)
        return sorted(flags) if bits is not None or alarms or caps or counts else None

    def _pi_bits(self) -> int | None:
        if not (program := shutil.which("vcgencmd")):
            return None
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            printed = subprocess.run([program, "get_throttled"], capture_output=True, timeout=2)
            return int(printed.stdout.partition(b"throttled=")[2], 16)
        return None

    def _throttle_counts(self) -> list[int]:
        return self._numbers("devices/system/cpu/cpu*/thermal_throttle/*_throttle_count")

    def _states(self, devices: str, label: str, kind: str, state: str) -> list[int]:
        found = (self._root / "sys").glob(devices)
        wanted = [device for device in found if kind in system_text(device / label)]
        return [int(text) for device in wanted if (text := system_text(device / state)).isdigit()]

    def _numbers(self, pattern: str) -> list[int]:
        texts = map(system_text, (self._root / "sys").glob(pattern))
        return [int(text) for text in texts if text.isdigit()]

    def _others_so_far(self) -> float | None:
        """Busy seconds on the cores that this process may use, less its own."""
        if not hasattr(os, "sched_getaffinity"):
            return None
        ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        rows = [line.split() for line in system_text(self._root / "proc/stat").splitlines()]
        # User, nice, system, and what a hypervisor stole.
        ticks = [int(row[column]) for row in rows if row[0] in ours for column in (1, 2, 3, 8)]
        return sum(ticks) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4]) if ticks else None


def warnings_for(conditions: Conditions) -> list[str]:
    found = []
    others, load = conditions.other_cores, conditions.load_average
    if others is not None and others > _BUSY_CORES:
        found.append(
            f"Other programs kept {others:.1f} of {usable_cores()} cores busy; close them."
        )
    if others is None and load is not None and load > usable_cores() / 2:
        found.append(f"The load average was {load:.1f} before the run; close other programs.")
    if (conditions.peak_celsius or 0) >= _HOT_CELSIUS:
        found.append(f"The board reached {conditions.peak_celsius:.0f} °C; cool it.")
    if conditions.throttling:
        causes = ", ".join(conditions.throttling)
        found.append(f"The processor was held back ({causes}); check its cooling and power supply.")
    return found
