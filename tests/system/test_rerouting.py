"""Gemma, ConWeave, CONGA and LetFlow in whole fabrics. The virtual clock makes every figure exact and repeatable."""
import os
import random
import statistics
from collections import Counter

import pytest

from harness import ROOT
from harness.frames import read_capture
from harness.scenario import Run, leaf_spine, ns3_reference, run, table, workload
from system.judges import assert_icrcs_are_valid

pytestmark = pytest.mark.patient

SEEDS = int(os.environ.get("SPINDRIFT_SEEDS", 40))
RULES = ("published", "least-wait")
FABRICS = {"leaf-spine": leaf_spine(4, 4, 8), "fat-tree": table("topology", kind="fat-tree", k=4, hosts_per_leaf=4)}
ETHERTYPE, IPV4, PATH_TAG, TAG_KIND = slice(12, 14), b"\x08\x00", b"\x88\xb5", 14
TAG_KINDS = {"control": 1, "gemma": 2, "conweave": 3, "conga": 4}


def gemma(**keys):
    return {"switch.load_balancer": "gemma"} | table("switch.gemma", **keys)


def storage(host_load, duration):
    return {"payload": "elided", "rnic.recovery": "gbn"} | workload(
        "poisson", cdf=str(ROOT / "configs/cdf/storage.txt"), host_load=host_load, duration=duration)


def assert_finished(summary, verified=True):
    """Every transfer is complete, and nothing is left in any switch."""
    for result in summary["workloads"].values():
        assert result["completed"] == result["messages"] > 0
        assert result["corrupt_bytes"] == (0 if verified else None)
    assert summary["switch"]["hold_queues_in_use"] == 0
    for name, node in summary["nodes"].items():
        assert node["mbufs_leaked"] == 0
        if node["kind"] == "switch":
            queued = [queue["queued_bytes"] for port in node["ports"].values() for queue in port["priorities"]]
            assert not any(queued), f"{name} still has frames"


def assert_in_order(summary, verified=True):
    assert_finished(summary, verified)
    assert (summary["rnic"]["naks_sent"], summary["rnic"]["retransmitted_packets"]) == (0, 0)


@pytest.mark.parametrize("fabric, settings", [
    *((fabric, {"rule": rule, "threshold": 8}) for fabric in FABRICS for rule in RULES), ("leaf-spine", {})], ids=str)
def test_thousands_of_moves_cause_no_nak(lab, fabric, settings):
    summary = run(lab, FABRICS[fabric] | gemma(**settings) | storage(0.3, "2ms" if settings else "6ms")).summary

    assert_in_order(summary, verified=False)
    assert summary["switch"]["reroutes"] >= 2000 and summary["switch"]["held_packets"] >= 2000


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("fabric", FABRICS)
def test_under_overload_timers_release_few_queues(lab, fabric, rule):
    summary = run(lab, FABRICS[fabric] | gemma(rule=rule) | storage(0.9, "600us") | {"switch.buffer": "2MiB"}).summary

    assert_finished(summary, verified=False)
    counters = summary["switch"]
    assert counters["pause_frames"] > 0 and counters["watchdog_trips"] == 0
    assert counters["reroutes"] > 300 and counters["hold_timeouts"] < 0.01 * counters["reroutes"]


def draw_troubles(rng, scheme):
    """Streams between two racks, of hosts 0 to 3 and 12 to 15, over a fabric that loses frames of every type."""
    links = rng.choice([1, 1, 2])
    topology, above = rng.choice([
        (leaf_spine(4, rng.randint(2, 4), 4, parallel_links=links), "spine"),
        (table("topology", kind="fat-tree", k=4, hosts_per_leaf=2, parallel_links=links), "agg")])
    scenario = topology | {
        "seed": rng.randrange(1 << 30), "switch.load_balancer": scheme, "topology.fabric_rate": "25Gbps",
        "topology.reconvergence": "20us", "rnic.ack_timeout": "1ms", "rnic.ack_every": rng.choice([1, 16]),
        "rnic.first_psn": rng.choice([0, 0xffffff - rng.randrange(300)]),
        f"switch.{scheme}.hold_queues": rng.choice([0, 1, 2, 24, 24]),
        "switch.fabric.max_flows": rng.choice([1, 3, 1024, 1024])}
    if scheme == "gemma":
        scenario |= gemma(rule=rng.choice(RULES), threshold=rng.choice([2, 8, 30]), quota=rng.choice([1, 4]))
    if rng.random() < 0.5:
        scenario[f"switch.{scheme}.hold_timeout"] = "20us"
    scenario |= table("fault.flaky", kind="loss", probability=rng.choice([0.0005, 0.002, 0.005]))
    if rng.random() < 0.5:
        at = rng.randint(10, 200)
        scenario |= table("fault.cut", kind="down", from_="leaf0", to=f"{above}0", at=f"{at}us",
                          until=f"{at + rng.randint(10, 400)}us")
    for n in range(4):
        ends = rng.sample([rng.randrange(4), rng.randrange(12, 16)], 2)
        scenario |= workload("stream", f"w{n}", from_=ends[0], to=ends[1], op=rng.choice(["write", "send", "read"]),
                             size=rng.choice([20_000, 100_000]), count=6, qps=rng.choice([1, 3]))
    # A run ends with its last completion. This one gives needless resends the time to leave the fabric.
    return scenario | workload("stream", "last", from_=0, to=1, size=1, count=1, start="100ms")


@pytest.mark.parametrize("scheme", ["gemma", "conweave"])
def test_no_loss_or_shortage_leaves_a_flow_stuck(lab, scheme):
    totals = Counter()
    for seed in range(SEEDS):
        summary = run(lab, draw_troubles(random.Random(seed), scheme), name=f"seed{seed}").summary
        assert_finished(summary)
        totals.update({key: summary["switch"][key] for key in (
            "reroutes", "held_packets", "hold_timeouts", "unanswered_moves", "hold_queue_shortages")})

    if SEEDS >= 40:
        assert all(totals.values()), f"the seeds missed a case: {totals}"


def run_captured(lab, scheme):
    scenario = leaf_spine(2, 2, 2, fabric_rate="25Gbps") | {"switch.load_balancer": scheme}
    scenario |= workload("stream", from_=0, to=2, size="128KiB", count=4)
    scenario |= workload("stream", "reads", from_=0, to=2, size="128KiB", count=2, op="read")
    scenario |= table("capture.near", from_="host0", to="leaf0") | table("capture.far", from_="host2", to="leaf1")
    result = run(lab, scenario | table("capture.fabric", from_="leaf0", to="spine*"))
    assert_finished(result.summary)
    return result, [result.folder / f"{name}.pcap" for name in ("near", "far", "fabric")]


@pytest.mark.parametrize("scheme", ["gemma", "conweave", "conga"])
def test_tags_and_control_frames_stay_in_the_fabric(lab, scheme):
    result, captures = run_captured(lab, scheme)

    near, far, fabric = map(read_capture, captures)
    kinds = {frame[TAG_KIND] for frame in fabric if frame[ETHERTYPE] == PATH_TAG}
    # CONGA's feedback rides on the reverse traffic.
    assert kinds == {TAG_KINDS[scheme]} | (set() if scheme == "conga" else {TAG_KINDS["control"]})
    assert scheme == "conga" or result.summary["switch"]["held_packets"] > 0
    assert {(frame[ETHERTYPE], frame[23]) for frame in near + far} == {(IPV4, 17)}
    # From the UDP header to the ICRC, each end of the path saw the same bytes.
    assert len(near) > 768 and Counter(frame[34:] for frame in near) == Counter(frame[34:] for frame in far)


@pytest.mark.parametrize("scheme", ["gemma", "conweave", "conga"])
def test_icrcs_satisfy_an_independent_checker(lab, test_data, scheme):
    _, (near, far, _) = run_captured(lab, scheme)

    assert_icrcs_are_valid(lab, test_data, near, far)


@pytest.mark.parametrize("scheme", ["letflow", "conga"])
def test_flowlets_move_only_after_a_gap(lab, scheme):
    def paths_and_moves(host_delay):
        """With one message at a time, the round trip is the gap. CONGA leaves only a path that shows load."""
        scenario = leaf_spine(2, 4, 1, host_delay=host_delay) | {"switch.load_balancer": scheme}
        scenario |= workload("stream", from_=0, to=1, size="512KiB", count=20, depth=1)
        summary = run(lab, scenario, name=host_delay).summary
        assert_in_order(summary)
        ports = summary["nodes"]["leaf0"]["ports"]
        return sum(ports[f"spine{n}"]["tx_packets"] >= 512 for n in range(4)), summary["switch"]["reroutes"]

    assert paths_and_moves("15us") == (1, 0)
    paths, moves = paths_and_moves("30us")
    assert paths > 1 and moves >= 10


NS3_SLOWDOWNS = {"ecmp": 1.657, "letflow": 1.631, "conga": 1.498, "conweave": 1.413}


def storage_50_slowdown(lab, test_data, scheme, seeds, settings):
    scenario = ns3_reference(test_data, "storage_50") | {"switch.load_balancer": scheme} | settings
    runs = [Run(lab, scenario | {"seed": seed}, name=f"{scheme}{seed}") for seed in seeds]
    return statistics.mean(each.finish().summary["workloads"]["w"]["slowdown"]["mean"] for each in runs)


def test_baselines_agree_with_ns3(lab, test_data):
    ours = {scheme: storage_50_slowdown(lab, test_data, scheme, [1], {}) for scheme in NS3_SLOWDOWNS}
    assert ours == pytest.approx(NS3_SLOWDOWNS, rel=0.1)
    assert ours["conweave"] < ours["conga"] < ours["ecmp"]


def test_baselines_gain_as_much_as_in_ns3_with_a_nics_cnps(lab, test_data):
    """A seed moves a gain by a third, so this takes three. docs/guides/ns-3.md has the gains with ns-3's CNPs."""
    ours = {scheme: storage_50_slowdown(lab, test_data, scheme, [1, 2, 3], {"rnic.dcqcn.cnp_interval": "4us"})
            for scheme in ("ecmp", "conga", "conweave")}
    for scheme in ("conga", "conweave"):
        theirs = 1 - NS3_SLOWDOWNS[scheme] / NS3_SLOWDOWNS["ecmp"]
        assert 1 - ours[scheme] / ours["ecmp"] == pytest.approx(theirs, rel=0.1)


@pytest.mark.parametrize("rule", ["published", "least-wait"])
def test_a_tail_outlasts_an_incast(lab, rule):
    scenario = leaf_spine(4, 4, 4) | workload("incast", to=0, size="2MB") | {
        "payload": "elided", "switch.load_balancer": "gemma", "switch.gemma.rule": rule,
        "rnic.congestion_control": "none"}
    summary = run(lab, scenario).summary

    assert summary["switch"]["reroutes"] > 10 and summary["switch"]["pause_frames"] > 0
    assert (summary["switch"]["hold_timeouts"], summary["rnic"]["naks_sent"]) == (0, 0)
