"""Themis in whole fabrics. The virtual clock makes every figure here exact and repeatable."""
import os
import random
import tomllib

import pytest

from harness import ROOT
from harness.scenario import leaf_spine, run, table, workload

pytestmark = pytest.mark.patient

THEMIS = {"switch.load_balancer": "themis", "rnic.recovery": "nic-sr"}
SEEDS = int(os.environ.get("SPINDRIFT_SEEDS", 40))
MIB = 1 << 20


def delay(spine, by):
    return table(f"fault.slow{spine}", kind="delay", from_=f"spine{spine}", to="leaf*", by=by)


def assert_verified(summary):
    result = summary["workloads"]["w"]
    assert result["completed"] == result["messages"] > 0 and result["corrupt_bytes"] == 0


def assert_undisturbed(summary):
    assert_verified(summary)
    assert summary["switch"]["naks_blocked"] > 0
    assert (summary["switch"]["naks_passed"], summary["switch"]["naks_generated"]) == (0, 0)
    assert (summary["rnic"]["naks_received"], summary["rnic"]["retransmitted_packets"]) == (0, 0)


def draw_fabric(rng):
    spines = rng.randint(2, 16)
    scenario = THEMIS | leaf_spine(2, spines, 2) | {
        "seed": rng.randrange(1 << 30), "connect": rng.choice(["cm", "out-of-band"]),
        "rnic.first_psn": rng.choice([0, 0xffffff - rng.randrange(3000)]), "rnic.ack_every": rng.choice([1, 4, 64]),
        "switch.themis.mode": rng.choice(["uplink", "uplink", "source-port"])}
    for spine in rng.sample(range(spines), rng.randint(1, spines - 1)):
        scenario |= delay(spine, f"{rng.randint(1, 40)}us")
    traffic = workload("stream", from_=0, to=2, size="1MiB", count=8, qps=rng.choice([1, 1, 3]),
                       depth=rng.choice([1, 4]), op=rng.choice(["write", "write", "send"]))
    return scenario | traffic


@pytest.mark.parametrize("seed", range(SEEDS))
def test_disorder_alone_costs_nothing(lab, seed):
    assert_undisturbed(run(lab, draw_fabric(random.Random(seed))).summary)


@pytest.mark.parametrize("probability", [0.001, 0.01])
@pytest.mark.parametrize("place", [("leaf*", "spine*"), ("spine*", "leaf*"), ("leaf1", "host2")])
def test_few_losses_wait_for_a_timeout(lab, place, probability):
    """Only data is lost in the count, though on fabric links feedback is lost as well."""
    losses = timeouts = 0
    for seed in range(max(SEEDS // 8, 1)):
        loss = table("fault.flaky", kind="loss", from_=place[0], to=place[1], probability=probability)
        summary = run(lab, draw_fabric(random.Random(f"{seed} {place}")) | loss, name=f"run{seed}").summary
        assert_verified(summary)
        losses += summary["nodes"]["host0"]["tx_packets"] - summary["nodes"]["host2"]["rx_packets"]
        timeouts += summary["rnic"]["timeouts"]

    assert losses > 20 and timeouts < 0.05 * losses


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_links_that_fail_and_return(lab, seed):
    rng = random.Random(seed)
    scenario = draw_fabric(rng) | {"workload.w.count": 16, "topology.reconvergence": "20us"}
    at = rng.randint(20, 300) + (20_000 if scenario["connect"] == "cm" else 0)
    outage = table("fault.cut", kind="down", from_=rng.choice(["leaf0", "leaf1"]), to="spine0", at=f"{at}us",
                   until=f"{at + rng.randint(10, 600)}us")

    assert_verified(run(lab, scenario | outage).summary)


@pytest.mark.parametrize("leaf", ["leaf0", "leaf1"])
def test_spraying_goes_on_evenly_over_the_surviving_paths(lab, leaf):
    scenario = THEMIS | leaf_spine(2, 4, 1, reconvergence="10us") | delay(1, "20us") | table(
        "fault.cut", kind="down", from_=leaf, to="spine2") | workload("stream", from_=0, to=1, size="1MiB", count=8,
                                                                      start="50us")
    summary = run(lab, scenario).summary

    assert_undisturbed(summary)
    ports = summary["nodes"]["leaf0"]["ports"]
    assert [ports[f"spine{n}"]["tx_packets"] for n in (0, 1, 3)] == pytest.approx([8192 / 3] * 3, rel=0.01)


@pytest.mark.parametrize("topology, middle, paths", [
    (table("topology", kind="fat-tree", k=4), "core", 4),
    (leaf_spine(2, 2, 8, parallel_links=3), "spine", 6),
], ids=["fat-tree", "parallel links"])
def test_one_flow_takes_every_path_evenly(lab, topology, middle, paths):
    slow = table("fault.slow", kind="delay", from_=f"{middle}1", by="10us")
    summary = run(lab, THEMIS | topology | slow | workload("stream", from_=0, to=15, size="1MiB", count=3)).summary

    assert_undisturbed(summary)
    loads = [port["tx_bytes"] for name, node in summary["nodes"].items() if name.startswith(middle)
             for port in node["ports"].values() if port["tx_bytes"] > 0.3 * MIB]
    assert loads == pytest.approx([3.2 * MIB / paths] * paths, rel=0.02)


def test_only_the_chosen_class_is_sprayed_even_with_feedback_in_another(lab):
    classes = table("class.training", dscp=32, priority=4, load_balancer="themis", recovery="nic-sr")
    traffic = workload("stream", from_=0, to=1, size="1MiB", count=4, class_="training") | workload(
        "stream", "other", from_=0, to=1, size="1MiB", count=4)
    result = run(lab, leaf_spine(2, 4, 1) | delay(0, "10us") | classes | traffic | {"rnic.ack_dscp": 48})

    assert_undisturbed(result.summary)
    assert result.summary["switch"]["sprayed_packets"] == 4096
    assert "go-back-N" not in result.process.transcript()


@pytest.mark.parametrize("scheme", ["themis", "random", "adaptive"])
def test_spraying_go_back_n_receivers_gets_a_warning(lab, scheme):
    result = run(lab, leaf_spine(2, 2, 1) | workload("permutation") | {"switch.load_balancer": scheme}
                 | {"rnic.recovery": "gbn"}, "--check")

    assert "go-back-N receivers" in result.process.transcript()


@pytest.mark.parametrize("scheme", ["themis", "random", "adaptive"])
def test_spraying_brings_receivers_that_can_take_it(lab, scheme):
    def config_of(settings):
        result = run(lab, leaf_spine(2, 2, 1) | workload("permutation") | {"class.other.dscp": 8} | settings)
        assert "go-back-N" not in result.process.transcript()
        config = tomllib.loads((result.folder / "config.toml").read_text())
        return config["rnic"]["recovery"], config["class"]["other"].get("recovery")

    assert config_of({"switch.load_balancer": scheme}) == ("nic-sr", None)
    assert config_of({"class.other.load_balancer": scheme}) == ("gbn", "nic-sr")
    assert config_of({"switch.load_balancer": scheme, "class.other.load_balancer": "ecmp"}) == ("nic-sr", "gbn")


def test_the_papers_allreduce_in_small(lab):
    def completion_us(scheme):
        flags = ("topology.leaves=4", "topology.spines=4", "topology.hosts_per_leaf=4", "workload.collective.groups=4",
                 "workload.collective.size=32MB", f"switch.load_balancer={scheme}")
        return run(lab, ROOT / "configs/scenarios/themis.toml", *(word for flag in flags for word in ("--set", flag)),
                   name=scheme).summary["workloads"]["collective"]["completion_us"]

    host_link_us = 2 * 3 / 4 * 32e6 * (4096 + 82) / 4096 * 8 / 400e3
    themis = completion_us("themis")

    assert host_link_us < themis < 1.1 * host_link_us
    assert themis < completion_us("ecmp") and themis < (1 - 0.156) * completion_us("adaptive")


def test_a_sender_that_serves_many_qps_in_turn_is_not_taken_for_silent(lab):
    traffic = workload("stream", from_=0, to=1, size="8KiB", qps=1180, count=1180)
    summary = run(lab, THEMIS | leaf_spine(2, 4, 1, rate="10Gbps") | traffic | {"payload": "elided"}).summary

    assert (summary["switch"]["naks_generated"], summary["rnic"]["retransmitted_packets"]) == (0, 0)


def test_source_ports_above_a_dead_link_cause_no_resend(lab):
    scenario = THEMIS | table("topology", kind="fat-tree", k=6) | {"switch.themis.mode": "source-port"}
    scenario |= table("fault.cut", kind="down", from_="leaf0", to="agg0")
    scenario |= table("fault.slow", kind="delay", from_="agg1", by="20us")
    scenario |= workload("stream", from_=0, to=53, size="1MiB", count=4, start="1ms")

    assert_undisturbed(run(lab, scenario).summary)


def test_without_the_filter_every_nak_passes(lab):
    scenario = THEMIS | leaf_spine(2, 4, 1) | delay(1, "5us") | workload("stream", from_=0, to=1, size="1MiB", count=2)
    summary = run(lab, scenario | {"switch.themis.filter_naks": False}).summary

    assert summary["switch"]["naks_blocked"] == summary["switch"]["naks_generated"] == 0
    assert summary["rnic"]["naks_received"] == summary["rnic"]["naks_sent"] > 0


@pytest.mark.parametrize("spread_acks, spines", [(False, 1), (True, 4)])
def test_acks_are_spread_only_if_asked(lab, spread_acks, spines):
    scenario = THEMIS | leaf_spine(2, 4, 1) | workload("stream", from_=0, to=1, size="1MiB", count=2)
    ports = run(lab, scenario | {"switch.themis.spread_acks": spread_acks}).summary["nodes"]["leaf1"]["ports"]
    assert sum(ports[f"spine{n}"]["tx_packets"] > 0 for n in range(4)) == spines


@pytest.mark.parametrize("sight, share", [({}, 0.1), ({"level": "1s"}, 0.5), ({"level": "1us", "refresh": "1s"}, 0.5)])
def test_adaptive_routing_shuns_a_slow_uplink_only_if_it_can_see_it(lab, sight, share):
    scenario = leaf_spine(2, 2, 1) | table("switch.adaptive", **sight) | workload(
        "stream", from_=0, to=1, size="1MiB", count=4) | table(
        "fault.slow", kind="rate", from_="leaf0", to="spine0", rate="10Gbps") | {
        "switch.load_balancer": "adaptive", "rnic.recovery": "fasr", "rnic.congestion_control": "none"}
    ports = run(lab, scenario).summary["nodes"]["leaf0"]["ports"]
    slow, fast = (ports[f"spine{n}"]["tx_packets"] for n in (0, 1))
    assert slow / (slow + fast) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("connect", ["cm", "out-of-band"])
def test_a_qp_for_each_step_draws_new_paths(lab, connect):
    def spines_used(qp_per_step):
        scenario = leaf_spine(8, 8, 1) | workload("allreduce", size="1MB", qp_per_step=qp_per_step)
        scenario["rnic.ack_every"] = 16
        summary = run(lab, scenario | {"connect": connect}, name=str(qp_per_step)).summary
        assert_verified(summary)
        return sum(summary["nodes"]["leaf0"]["ports"][f"spine{n}"]["tx_bytes"] > 125_000 for n in range(8))

    assert spines_used(False) == 1 and spines_used(True) > 3
