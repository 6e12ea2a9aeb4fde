"""Plug-ins, built as a user builds them: outside the checkout, against an install, with one pkg-config line."""
import json
import shutil

import pytest

SCENARIO = """
plugins = ["aimd.so", "round_robin.so"]

[topology]
kind = "leaf-spine"
leaves = 2
spines = 4
hosts_per_leaf = 4

[workload.w]
kind = "incast"
from = [0, 1, 2, 3]
to = 4
size = "2MiB"
"""
BOTH = ("switch.load_balancer=round-robin", "rnic.recovery=nic-sr", "rnic.congestion_control=aimd")


def build(lab, installed, source, name, extra="", status=0):
    lab.environment["PKG_CONFIG_PATH"] = str(installed / "share/pkgconfig")
    lab.write(f"{name}.cpp", source)
    return lab.run("bash", "-c",
                   f'eval "c++ -O1 {name}.cpp -o {name}.so $(pkg-config --cflags --libs spindrift) {extra}"',
                   status=status)


def example(installed, name):
    return (installed / f"share/spindrift/examples/{name}.cpp").read_text()


@pytest.fixture(scope="module")
def examples(shelf, installed):
    for name in ("aimd", "round_robin"):
        build(shelf, installed, example(installed, name), name)
    return [shelf.folder / "aimd.so", shelf.folder / "round_robin.so"]


@pytest.fixture
def run(lab, installed, examples):
    for file in examples:
        shutil.copy(file, lab.folder)
    lab.write("s.toml", SCENARIO)

    def spindrift_run(*keys, flags=(), status=0):
        sets = [word for key in keys for word in ("--set", key)]
        return lab.run(installed / "bin/spindrift", "run", "s.toml", "--out", "out", *sets, *flags, status=status)
    return spindrift_run


def summary(lab):
    return json.loads((lab.folder / "out/summary.json").read_text())


def test_keys_show_in_check_and_are_checked(run):
    assert "[rnic.aimd]\ndecrease = 0.25" in run(*BOTH, "rnic.aimd.decrease=0.25", flags=["--check"]).stdout
    assert "rnic.aimd.decrease" in run(*BOTH, "rnic.aimd.decrease=2", status=2).stderr


def test_both_act_under_the_virtual_clock(lab, run):
    run(*BOTH)

    result = summary(lab)
    uplinks = [port["tx_packets"] for name, port in result["nodes"]["leaf0"]["ports"].items() if "spine" in name]
    assert result["ok"] and result["rnic"]["cnps_sent"] == 0 and result["rnic"]["aimd_cuts"] > 0
    assert result["switch"]["round_robin_packets"] == sum(uplinks) >= 4 * 2048
    assert max(uplinks) - min(uplinks) <= 1


def test_the_window_keeps_the_queue_short_and_the_link_full(lab, run):
    def measure(scheme):
        run(f"rnic.congestion_control={scheme}", "workload.w.size=16MiB")
        return summary(lab)["switch"]["peak_buffer_bytes"], summary(lab)["workloads"]["w"]["goodput_gbps"]
    queue, goodput = measure("aimd")
    uncontrolled_queue, line_goodput = measure("none")

    assert queue < uncontrolled_queue / 2 and goodput > 0.9 * line_goodput


def test_both_act_under_the_live_clock(lab, run):
    run(*BOTH, "topology.rate=200Mbps", "switch.ecn.kmin=1KiB", "switch.ecn.kmax=2KiB", "workload.w.size=256KiB",
        flags=["--clock", "live"])

    result = summary(lab)
    assert result["ok"] and result["workloads"]["w"]["corrupt_bytes"] == 0
    assert result["rnic"]["aimd_cuts"] > 0 and result["switch"]["round_robin_packets"] >= 4 * 256


def test_a_class_has_its_own_congestion_control(lab, run):
    run("class.own={dscp=10, priority=2, congestion_control='aimd'}",
        "workload.x={kind='incast', from=[4, 5, 6, 7], to=0, size='2MiB', class='own'}")

    nodes = summary(lab)["nodes"]
    assert nodes["host4"]["cnps_sent"] > 0 and nodes["host0"]["cnps_sent"] == 0
    assert nodes["host5"]["aimd_cuts"] > 0 and nodes["host1"]["aimd_cuts"] == 0


@pytest.mark.parametrize("program, config, table", [("switch", "tor0", "[switch.round-robin]"),
                                                    ("rnic", "host0", "[rnic.aimd]")])
def test_a_daemon_takes_them(lab, installed, examples, program, config, table):
    check = lab.run(installed / f"bin/spindrift-{program}", "--check", "--config",
                    installed / f"share/spindrift/configs/{config}.toml",
                    "--set", f"plugins={[str(file) for file in examples]}")

    assert table in check.stdout


def test_a_rebuilt_plugin_makes_another_run(lab, run):
    before = run(flags=["--check", "--fingerprint"]).stdout
    with open(lab.folder / "aimd.so", "ab") as file:
        file.write(b"\0")

    assert run(flags=["--check", "--fingerprint"]).stdout != before


@pytest.mark.parametrize("right, wrong, complaint", [
    ("on_acked(State& state", "on_acked(State state", "first parameter must be State&"),
    ("    void on_lost(", "private:\n    void on_lost(", "is private"),
])
def test_a_hook_that_would_do_nothing_does_not_compile(lab, installed, right, wrong, complaint):
    source = example(installed, "aimd").replace(right, wrong).replace("    double window(", "public: double window(")

    assert complaint in build(lab, installed, source, "wrong", "-fsyntax-only", status=1).stderr


def test_one_for_another_version_is_refused(lab, installed, run):
    build(lab, installed, example(installed, "aimd"), "aimd", "-USPINDRIFT_ABI -DSPINDRIFT_ABI=0.0.9+h0")

    assert 'aimd.so" was built for Spindrift "0.0.9+h0", and this is' in run(status=2).stderr


@pytest.mark.parametrize("name, message", [("copy.so", 'the congestion control "aimd" exists already'),
                                           ("s.toml", "is not a shared object"),
                                           ("absent.so", "No such file")])
def test_what_cannot_be_loaded_is_refused(lab, run, name, message):
    shutil.copy(lab.folder / "aimd.so", lab.folder / "copy.so")

    assert message in run(f"plugins=['aimd.so', '{name}']", status=2).stderr
