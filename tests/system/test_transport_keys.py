"""Choosing a transport brings the defaults that it needs, and what cannot work is refused."""
import tomllib

import pytest

from harness import SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import ULTRA_ETHERNET, leaf_spine, run, table, workload
from system.transports import CONTROLS, ELIDED, TRIMMING

pytestmark = pytest.mark.patient

FABRIC = leaf_spine(2, 4, 4) | ELIDED | workload("incast", to=0, size="256KiB")
OWN_CLASS = (table("class.x", dscp=10, priority=2, congestion_control="nscc", entropy="reps")
             | workload("incast", "x", to=7, size="256KiB", class_="x"))
BDP = 104_825  # 100 Gb/s for 8,386 ns


def control(name):
    return {"rnic.congestion_control": name}


def check(lab, settings, status=0):
    return lab.run(SPINDRIFT, "run", lab.write("s.toml", as_toml(FABRIC | settings)), "--check", status=status)


@pytest.mark.parametrize("settings, shown", [
    (control("hpcc"), {"rnic.round_trip": "8386ns", "rnic.ack_dscp": None}),
    (control("timely"), {"rnic.ack_dscp": 48, **table("rnic.timely", min_rtt="20us", t_low="50us", t_high="500us")}),
    (control("dctcp"), table("switch.ecn", kmin="300KB", kmax="300KB", at_rate="100Gbps", pmax=1)),
    (control("dctcp") | {"topology.rate": "10Gbps"}, table("switch.ecn", kmin="30KB", at_rate="10Gbps")),
    (control("dctcp") | table("switch.ecn", kmin="50KB", kmax="60KB"), table("switch.ecn", kmin="50KB", kmax="60KB")),
    (control("swift"), {"rnic.ack_dscp": 48, "rnic.swift.base_target": "12579ns"}),
    (control("nscc"), {"rnic.ack_dscp": 48, **table("switch.ecn", kmin=BDP // 5, kmax=BDP * 4 // 5, pmax=1)}),
    ({"rnic.entropy": "oblivious"}, {"rnic.recovery": "fasr"}),
    (TRIMMING, {"switch.trim.depth": BDP, **table("rnic", recovery="fasr", trimmed_priorities=[3], ack_dscp=48,
                                                  receipt_timeout=f"{7 * 8386}ns")}),
    (OWN_CLASS, {"class.x.recovery": "fasr", "class.x.ecn.kmin": BDP // 5, "rnic.recovery": "gbn",
                 "switch.ecn.kmin": None}),
])
def test_check_shows_the_defaults(lab, settings, shown):
    keys = tomllib.loads(check(lab, settings).stdout)

    def value(path):
        found = keys
        for step in path.split("."):
            found = found.get(step)
        return found

    assert {path: value(path) for path in shown} == shown


@pytest.mark.parametrize("settings", [*map(control, CONTROLS), ULTRA_ETHERNET, OWN_CLASS],
                         ids=[*CONTROLS, "ultra-ethernet", "class"])
def test_what_check_prints_gives_the_same_run(lab, settings):
    printed = lab.write("printed.toml", check(lab, settings).stdout)
    first, second = run(lab, lab.folder / "s.toml", name="first"), run(lab, printed, name="second")

    assert first.summary["rnic"]["receipts_sent"] > 0
    assert first.summary == second.summary


@pytest.mark.parametrize("settings, key, reason", [
    (table("rnic", entropy="reps", recovery="gbn"), "rnic.recovery", "discards all that arrives out of order"),
    (OWN_CLASS | {"class.x.recovery": "gbn"}, "class.x.recovery", "discards all that arrives out of order"),
    (control("hpcc") | {"rnic.entropy": "oblivious"}, "rnic.entropy", "telemetry of one path"),
    *((control("hpcc") | {"switch.load_balancer": balancer, "rnic.recovery": "fasr"}, "rnic.congestion_control",
       "sprays them") for balancer in ("themis", "random", "adaptive")),
    *(({"rnic.entropy": "reps", "switch.load_balancer": balancer}, "rnic.entropy", "chooses them itself")
      for balancer in ("themis", "gemma")),
    *((control(name) | {"switch.ecn.enabled": False}, "rnic.congestion_control", "set switch.ecn.enabled = true")
      for name in ("dctcp", "nscc")),
    ({"switch.trim.enabled": True}, "switch.trim.enabled", "PFC protects every class"),
    (TRIMMING | {"rnic.recovery": "gbn"}, "rnic.recovery", "all that follows a trimmed packet"),
    ({"rnic.entropy": "oblivious", "rnic.oblivious.values": 100}, "rnic.oblivious.values", "a power of two"),
])
def test_what_cannot_work_is_refused_with_the_reason(lab, settings, key, reason):
    message = check(lab, settings, status=2).stderr
    assert key in message and reason in message
