"""Temperature, throttling and load, read from a made-up board."""

import os

import pytest

from benchmarks.results import Conditions
from benchmarks.sweep import conditions
from benchmarks.sweep.conditions import Monitor, warnings_for

ZONE = "sys/class/thermal/thermal_zone"
COOLING = "sys/class/thermal/cooling_device"


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
            (tmp_path / name).chmod(0o755)

    return write


def vcgencmd(printed):
    return {"bin/vcgencmd": f"#!/bin/sh\necho {printed}"}


def test_a_board_without_sensors_is_unknown_and_not_cool(board, tmp_path):
    board(vcgencmd("VCHI initialization failed"))
    found = Monitor(tmp_path).conditions()
    assert (found.peak_celsius, found.throttling, found.other_cores) == (None, None, None)


def test_a_pi_that_heats_up(board, tmp_path):
    clock = "sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq"
    board({f"{ZONE}0/temp": 51000, clock: 2400000, **vcgencmd("throttled=0x10000")})
    monitor = Monitor(tmp_path)
    assert monitor.conditions().throttling == []  # The under-voltage was before this run.
    board({f"{ZONE}0/temp": 84500, clock: 1500000, **vcgencmd("throttled=0xd0008")})
    monitor.read()
    found = monitor.conditions()
    assert (found.first_celsius, found.peak_celsius) == (51, 84.5)
    assert [reading.megahertz for reading in monitor.readings] == [2400, 1500]
    # The throttling came and went between the readings.
    assert found.throttling == ["soft temperature limit", "throttling"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({f"{COOLING}0/type": "cpufreq-cpu0", f"{COOLING}0/cur_state": 2}, "thermal frequency cap"),
        (
            {"sys/devices/system/cpu/cpu0/thermal_throttle/core_throttle_count": 8},
            "thermal frequency cap",
        ),
        (
            {
                "sys/class/hwmon/hwmon1/name": "rpi_volt",
                "sys/class/hwmon/hwmon1/in0_lcrit_alarm": 1,
            },
            "under-voltage",
        ),
    ],
)
def test_throttling_as_linux_reports_it(board, tmp_path, files, expected):
    board({"sys/devices/system/cpu/cpu0/thermal_throttle/core_throttle_count": 7})
    board({f"{COOLING}1/type": "pwm-fan", f"{COOLING}1/cur_state": 3})
    monitor = Monitor(tmp_path)
    board(files)
    monitor.read()
    assert [reading.throttling for reading in monitor.readings] == [[], [expected]]


def test_a_jetsons_dummy_and_sleeping_sensors_are_passed_over(board, tmp_path):
    board({f"{ZONE}0/type": "PMIC-Die", f"{ZONE}0/temp": 100000, f"{ZONE}1/temp": -256000})
    board({f"{ZONE}2/temp": 43500, f"{ZONE}3/temp/unreadable": ""})
    assert Monitor(tmp_path).conditions().peak_celsius == 43.5


def test_load_is_other_programs_time_on_our_cores(board, tmp_path, monkeypatch):
    busy = " ".join(str(seconds * os.sysconf("SC_CLK_TCK")) for seconds in (6, 0, 1, 9, 0, 0, 0, 2))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    monitor = Monitor(tmp_path)
    monkeypatch.setattr(conditions, "monotonic", iter([0, 10]).__next__)
    monkeypatch.setattr(os, "times", iter([(1, 0, 0, 0), (1, 0, 3, 1)]).__next__)
    board({"proc/stat": "cpu0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0"})
    with monitor.counting_load():
        board({"proc/stat": f"cpu0 {busy}\ncpu1 999 0 0 0 0 0 0 0"})
    assert monitor.conditions().other_cores == pytest.approx(0.5)


def test_cooling_down_waits_for_the_first_temperature(board, tmp_path, monkeypatch):
    board({f"{ZONE}0/temp": 50000})
    monitor, falling = Monitor(tmp_path), [60000, 54000, 52000, 50000]
    board({f"{ZONE}0/temp": 70000})
    monkeypatch.setattr(conditions, "sleep", lambda _: board({f"{ZONE}0/temp": falling.pop(0)}))
    monitor.cool_down()
    assert falling == [50000]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (Conditions(999, 0.1, 40, 79, []), []),
        (Conditions(0, 0.9, None, None, None), ["Other programs kept 0.9"]),
        (Conditions(999, None, None, None, None), ["The load average was 999.0"]),
        (
            Conditions(0, 0, 60, 82, ["throttling"]),
            ["The board reached 82 °C", "The processor was"],
        ),
    ],
)
def test_what_spoils_a_run(found, expected):
    warnings = warnings_for(found)
    assert [text[: len(start)] for text, start in zip(warnings, expected, strict=True)] == expected
