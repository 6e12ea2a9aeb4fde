"""The five mechanisms in one fabric, and what they add to each other. The virtual clock makes each figure exact."""
import pytest

from harness import ROOT
from harness.scenario import run

pytestmark = pytest.mark.patient

SCENARIOS = ROOT / "configs/scenarios"
PLAIN = ["rnic.scheduler=round-robin", "workload.replicate.algorithm=unicast",
         'class={training={load_balancer="ecmp",recovery="gbn"},storage.load_balancer="ecmp",analytics.recovery="gbn"}']


def shipped(lab, scenario, *settings):
    return run(lab, SCENARIOS / f"{scenario}.toml", *(word for each in settings for word in ("--set", each)))


def test_all_five_act_at_once_and_beat_a_plain_fabric(lab):
    result = shipped(lab, "all-together")
    assert "ecmp, themis, gemma, nic-sr, fasr, palos," in result.process.transcript()
    together, plain = result.summary, shipped(lab, "all-together", *PLAIN).summary

    for counter in ("sprayed_packets", "naks_blocked", "reroutes", "held_packets", "multicast_copies"):
        assert together["switch"][counter] > 0 == plain["switch"][counter]
    assert together["rnic"]["selective_naks_sent"] > 0 == plain["rnic"]["selective_naks_sent"]
    for summary in (together, plain):
        assert all(each["completed"] == each["messages"] and each["corrupt_bytes"] == 0
                   for each in summary["workloads"].values())
    for name in ("allreduce", "replicate"):
        assert together["workloads"][name]["completion_us"] < 0.8 * plain["workloads"][name]["completion_us"]

    def fairness(summary):
        return summary["workloads"]["modest"]["goodput_gbps"] / summary["workloads"]["greedy"]["goodput_gbps"]
    assert fairness(together) > 0.8 and fairness(plain) < 0.15


@pytest.mark.parametrize("balancer", ["random", "adaptive", "themis"])
def test_fasr_tells_late_packets_from_lost_ones(lab, balancer):
    def counts(*settings):
        summary = shipped(lab, "spraying", f"switch.load_balancer={balancer}", "rnic.recovery=fasr", *settings).summary
        return summary["rnic"]["retransmitted_packets"], summary["switch"]["drops"]["fault"], summary["rnic"]

    needless, _, rnic = counts()
    assert needless < 0.003 * rnic["data_packets"]
    assert counts("rnic.fasr.max_reorder_wait=0s")[0] > 10 * needless
    resent, lost, rnic = counts('fault.flaky={kind="loss",from="spine*",to="leaf*",match="data",probability=0.01}')
    assert lost <= resent < 1.5 * lost and rnic["timeouts"] == 0


def test_selective_multicast_hardly_slows_down_under_loss(lab):
    """The loss is that of 512 members at 1e-4, summed over the tree."""
    def time(recovery, algorithm, loss):
        summary = shipped(lab, "cepheus", "topology.kind=fat-tree", "topology.k=8", "workload.bcast.members=64",
                          "workload.bcast.size=8MiB", "workload.bcast.fallback=false", "rnic.ack_timeout=500us",
                          f"rnic.recovery={recovery}", f"workload.bcast.algorithm={algorithm}",
                          f"fault.loss.probability={loss}").summary
        return summary["workloads"]["bcast"]["fct_us"]["max"]

    selective = time("fasr", "multicast", 8e-4)
    assert selective < 1.15 * time("fasr", "multicast", 0)
    assert selective < 0.8 * min(time("gbn", "multicast", 8e-4), time("fasr", "chain", 8e-4))
