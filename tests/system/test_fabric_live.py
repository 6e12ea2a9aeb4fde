"""The same scenarios on DPDK lcores."""
import pytest

from harness import CPUS, ROOT
from harness.scenario import Run, leaf_spine, run, star, table, workload
from harness.topology import stream


@pytest.mark.parametrize("lcores", [[], CPUS[:2]], ids=["one lcore", "two lcores"])
@pytest.mark.lcores
def test_both_clocks_give_the_same_goodputs(lab, lcores):
    # At this rate the shapers set the pace, even where other programs take most of the CPU.
    scenario = leaf_spine(2, 1, 2, rate="10Mbps") | {"switch.ecn.enabled": False, "dpdk.shaper_slack": "500ms"}
    for name, sender in (("a", 0), ("b", 1)):
        scenario |= workload("stream", name, from_=sender, to=sender + 2, size="64KiB", depth=4, duration="4s")
    virtual = run(lab, scenario).summary["workloads"]
    live = run(lab, scenario | {"dpdk.lcores": lcores}, "--clock", "live").summary
    assert live["clock"] == "live"
    for name, result in virtual.items():
        assert live["workloads"][name]["goodput_gbps"] == pytest.approx(result["goodput_gbps"], rel=0.1)
        assert live["workloads"][name]["corrupt_bytes"] == 0


def test_a_live_incast_is_lossless(lab):
    scenario = star(9, rate="200Mbps") | {"switch.ecn.enabled": False, "switch.buffer": "1MiB"}
    summary = run(lab, scenario | workload("incast", from_=list(range(8)), to=8, size="1MB"), "--clock", "live").summary
    assert summary["switch"]["pause_frames"] > 0 and not any(summary["switch"]["drops"].values())


def test_an_example_scenario_runs_live_as_it_is(lab):
    summary = run(lab, ROOT / "configs/scenarios/incast.toml", "--clock", "live").summary
    assert summary["workloads"]["incast"]["corrupt_bytes"] == 0


def test_it_says_when_the_cpu_cannot_keep_the_rates(lab):
    scenario = star(2, rate="400Gbps") | workload("stream", from_=0, to=1, size="1MiB", count=10, start="1s")
    assert "could not keep" in run(lab, scenario, "--clock", "live").process.stderr


def test_an_rnic_process_attached_to_a_live_fabric_completes_a_verified_transfer(lab):
    link = lab.memif()
    fabric = Run(lab, ROOT / "configs/scenarios/attach.toml", "--clock", "live",
                 "--set", f"attach.server_a.device={link.server}")
    port = table("port.eth0", device=link.client, address="198.18.0.10/24", gateway="198.18.0.1")
    host = lab.rnic("host0", port | stream("198.18.1.10", "far", size="256KiB", count=20)
                    | stream("198.18.0.11", "near", size="256KiB", count=20, op="read"))
    results = host.finish()["workloads"].values()
    assert [(result["completed"], result["corrupt_bytes"]) for result in results] == [(20, 0)] * 2

    fabric.process.stop()
    assert fabric.finish().summary["nodes"]["host2"]["served"]["bytes"] == 20 * 256 * 1024


def test_an_emulated_host_reaches_an_attached_one_with_its_own_subnet(lab):
    link = lab.memif()
    host = lab.rnic("server", table("port.eth0", device=link.server, address="192.0.2.7/24", gateway="192.0.2.1"))
    host.wait_until_polling()
    scenario = leaf_spine(2, 2, 1, rate="1Gbps") | workload("stream", from_=0, to=1, size="64KiB", count=20)
    scenario |= table("attach.server", host=1, device=link.client, address="192.0.2.7/24", gateway="192.0.2.1")
    assert run(lab, scenario, "--clock", "live").summary["workloads"]["w"]["corrupt_bytes"] == 0
    assert "--clock live" in run(lab, scenario, status=2).process.stderr
