"""Cepheus in whole fabrics. The virtual clock makes every figure here exact and repeatable."""
import pytest

from harness import ROOT
from harness.scenario import leaf_spine, run, star, table, workload

pytestmark = pytest.mark.patient

SCENARIO = ROOT / "configs/scenarios/cepheus.toml"
FABRICS = {"star": star(6), "leaf-spine": leaf_spine(3, 2, 2), "fat-tree": table("topology", kind="fat-tree", k=4)}
SIZE = 100_000
LAST_HOSTS = [("star", "leaf0", "198.18.0.15"), ("leaf-spine", "leaf2", "198.18.2.11")]


def broadcast(**keys):
    return workload("broadcast", **{"from_": 0, "members": 6, "size": SIZE, "count": 8} | keys)


def assert_verified(summary, count=8, fallback=None):
    result = summary["workloads"]["w"]
    assert (result["completed"], result["bytes"], result["corrupt_bytes"]) == (count, count * SIZE, 0)
    assert fallback in result["fallback"] if fallback else not result.get("fallback")


def shipped(lab, **keys):
    flags = (word for key, value in keys.items() for word in ("--set", f"workload.bcast.{key}={value}"))
    result = run(lab, SCENARIO, *flags).summary["workloads"]["bcast"]
    assert result["completed"] == result["messages"] and not result.get("fallback")
    return result


def test_a_broadcast_takes_as_long_as_one_unicast(lab):
    multicast, one_unicast, tree = (shipped(lab, size="64MiB", **keys)["fct_us"]["max"] for keys in (
        {"algorithm": "multicast"}, {"algorithm": "unicast", "members": 2}, {"algorithm": "tree"}))
    print(f"multicast {multicast} us, one unicast {one_unicast} us, tree {tree} us")
    assert multicast <= 1.05 * one_unicast and tree >= 1.9 * multicast


def test_three_replicas_are_written_at_nearly_three_times_the_rate(lab):
    multicast, unicast = (shipped(lab, algorithm=algorithm, size="8KiB", count=5000)["messages_per_s"]
                          for algorithm in ("multicast", "unicast"))
    print(f"multicast {multicast:.0f} WRITEs/s, unicast {unicast:.0f}")
    assert multicast >= 2.7 * unicast


@pytest.mark.parametrize("loss", [0, 0.003])
@pytest.mark.parametrize("op", ["write", "send"])
@pytest.mark.parametrize("algorithm", ["multicast", "unicast", "chain", "tree"])
@pytest.mark.parametrize("fabric", FABRICS)
def test_every_member_gets_every_byte(lab, fabric, algorithm, op, loss):
    fault = table("fault.loss", kind="loss", from_="*", to="*", probability=loss)
    summary = run(lab, FABRICS[fabric] | broadcast(algorithm=algorithm, op=op, fallback=False) | fault).summary

    assert_verified(summary)
    assert (summary["switch"]["multicast_copies"] > 0) == (algorithm == "multicast")
    assert (summary["rnic"]["retransmitted_packets"] > 0) == (loss > 0)
    assert summary["rnic"]["icrc_errors"] == 0


@pytest.mark.parametrize("fabric", FABRICS)
def test_a_declared_group_needs_no_registration(lab, fabric):
    members = ", ".join(f"{{host = {n}, qpn = {100 + n}, va = {n + 1 << 32}, rkey = {700 + n}}}" for n in (0, 1, 3, 5))
    scenario = FABRICS[fabric] | table("multicast.g", address="198.19.0.9", psn=0xffff00) | workload(
        "broadcast", from_=0, multicast="g", size=SIZE, count=8)
    summary = run(lab, scenario, "--set", f"multicast.g.members=[{members}]").summary

    assert_verified(summary)
    assert summary["switch"]["multicast_copies"] >= 3 * summary["rnic"]["data_packets"] > 0


@pytest.mark.parametrize("recovery", ["gbn", "fasr"])
@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("fabric, leaf, above", [
    ("leaf-spine", "leaf0", "spine"), ("leaf-spine", "leaf2", "spine"), ("fat-tree", "leaf0", "agg"),
    ("fat-tree", "leaf2", "agg")])
def test_a_tree_is_repaired_in_mid_transfer(lab, fabric, leaf, above, is_declared, recovery):
    """Either uplink fails in turn, so one of the two runs loses a link of its tree."""
    members = ", ".join(f"{{host = {n}, qpn = {100 + n}, va = {n + 1 << 32}, rkey = {700 + n}}}" for n in (0, 1, 3, 5))
    keys = {"multicast": "g"} if is_declared else {"to": [1, 3, 5]}
    scenario = FABRICS[fabric] | {"rnic.recovery": recovery} | workload(
        "broadcast", from_=0, size=SIZE, count=100, fallback=False, **keys)
    group = ["--set", f'multicast.g={{address = "198.19.0.9", members = [{members}]}}'] if is_declared else []
    first = 2 if (fabric, leaf) == ("fat-tree", "leaf2") else 0
    summaries = [run(lab, scenario | table("fault.cut", kind="down", from_=leaf, to=f"{above}{first + n}", at="400us"),
                     *group, name=str(n)).summary for n in (0, 1)]

    assert sorted(summary["switch"]["multicast_repairs"] for summary in summaries) == [0, 1]
    for summary in summaries:
        assert_verified(summary, count=100)
        assert summary["rnic"]["timeouts"] == 0
    whole, repaired = sorted(summary["workloads"]["w"]["completion_us"] for summary in summaries)
    assert repaired - whole < 100


@pytest.mark.parametrize("place", [{"from_": "spine0"}, {"from_": "spine0", "to": "leaf0"}], ids=["near", "far"])
def test_a_sender_gets_the_turn_across_a_failed_link(lab, place):
    members = ", ".join(f"{{host = {n}, qpn = 100, rkey = 700}}" for n in (0, 3, 5))
    scenario = FABRICS["leaf-spine"] | table("fault.cut", kind="down", at="1us", **place) | workload(
        "broadcast", from_=3, multicast="g", size=SIZE, count=8, fallback=False, start="1ms")
    summary = run(lab, scenario, "--set", f'multicast.g={{address = "198.19.0.9", members = [{members}]}}').summary

    assert_verified(summary)
    assert (summary["switch"]["multicast_repairs"], summary["rnic"]["retransmitted_packets"]) == (1, 0)


@pytest.mark.parametrize("algorithm, relays", [("multicast", 0), ("unicast", 0), ("tree", 1), ("chain", 2)])
def test_host_latency_is_paid_at_each_relay(lab, algorithm, relays):
    at_once, slow = (shipped(lab, algorithm=algorithm, size=64, host_latency=latency)["fct_us"]["max"]
                     for latency in ("0us", "5us"))
    assert slow - at_once == pytest.approx(5 * relays, abs=0.02)


@pytest.mark.parametrize("fabric, leaf, address", LAST_HOSTS)
@pytest.mark.parametrize("fallback", [False, True])
def test_a_dead_member_is_named_and_the_others_finish(lab, fabric, leaf, address, fallback):
    cut = table("fault.cut", kind="down", from_=leaf, to="host5", at="150us")
    result = run(lab, FABRICS[fabric] | broadcast(count=40, fallback=fallback) | cut, status=1)

    silence = f"member {address}: it has stopped acknowledging"
    totals, nodes = result.summary["workloads"]["w"], result.summary["nodes"]
    assert silence in totals["fallback"] if fallback else not totals["fallback"]
    [error] = totals["errors"]
    assert f"to {address} failed" in error if fallback else error == silence
    assert [(nodes[f"host{host}"]["served"]["bytes"], nodes[f"host{host}"]["served"]["corrupt_bytes"])
            for host in range(1, 5)] == [(40 * SIZE, 0)] * 4
    # Only what the dead member has is complete.
    rows, had = result.rows("flows.csv"), totals["completed"]
    assert [row["status"] for row in rows] == ["ok"] * had + ["failed"] * (40 - had) and totals["failed"] == 40 - had
    assert 0 < had * SIZE == totals["bytes"] <= nodes["host5"]["received_bytes"] < (had + 2) * SIZE
    assert max(float(row["fct_us"]) for row in rows[:had]) < 150


@pytest.mark.parametrize("flags, status", [((), 1), (("--duration", "2ms"), 0)], ids=["failed", "stopped"])
def test_only_messages_that_all_have_count_for_time_and_goodput(lab, flags, status):
    cut = table("fault.cut", kind="down", from_="leaf0", to="host5", at="150us")
    result = run(lab, star(6) | broadcast(count=40, fallback=False) | cut, *flags, status=status)

    totals, rows = result.summary["workloads"]["w"], result.rows("flows.csv")
    last = rows[totals["completed"] - 1]
    assert totals["completion_us"] == pytest.approx(float(last["start_us"]) + float(last["fct_us"])
                                                    - float(rows[0]["start_us"]))


@pytest.mark.parametrize("fabric, leaf, address", LAST_HOSTS)
def test_a_member_that_is_silent_for_a_while_gets_unicasts(lab, fabric, leaf, address):
    cut = table("fault.cut", kind="down", from_=leaf, to="host5", at="150us", until="200ms")
    # The switch reports it after 88 ms, and its own QP's last resend is 184 ms later.
    summary = run(lab, FABRICS[fabric] | {"rnic.ack_timeout": "8ms"} | broadcast(count=40) | cut).summary

    assert_verified(summary, count=40, fallback=f"for member {address}: it has stopped acknowledging")
    assert summary["workloads"]["w"]["errors"] == []
    assert summary["workloads"]["w"]["fct_us"]["max"] > 200_000


def test_a_refused_registration_falls_back_to_unicast(lab):
    scenario = star(6) | {"switch.cepheus.max_groups": 0}
    summary = run(lab, scenario | broadcast()).summary
    assert_verified(summary, fallback="table is full")
    assert summary["switch"]["multicast_copies"] == 0 < summary["switch"]["multicast_refusals"]

    result = run(lab, scenario | broadcast(fallback=False), status=1).summary["workloads"]["w"]
    assert result["completed"] == 0 and "table is full" in result["errors"][0]


def test_a_collapse_falls_back_to_unicast(lab):
    loss = table("fault.loss", kind="loss", from_="leaf0", to="host*", probability=0.05)
    summary = run(lab, star(6) | loss | broadcast(count=40, fallback_below="20Gbps")).summary

    assert_verified(summary, count=40, fallback="goodput")
    assert summary["switch"]["multicast_copies"] > 0


def test_a_multicast_and_a_unicast_share_a_bottleneck(lab):
    traffic = (workload("broadcast", "group", from_=0, to=[1, 2, 3], size="1MiB", count=100)
               | workload("stream", "single", from_=4, to=3, size="1MiB", count=100))
    result = run(lab, star(5) | {"payload": "elided"} | traffic)

    assert not result.summary["workloads"]["group"].get("fallback")
    end = min(each["completion_us"] for each in result.summary["workloads"].values())
    rows = [row for row in result.rows("series.csv") if row["kind"] == "workload" and float(row["time_us"]) <= end]
    group, single = ([float(row["goodput_gbps"]) for row in rows if row["name"] == name]
                     for name in ("group", "single"))
    print(f"multicast {sum(group) / len(group):.1f} Gbps, unicast {sum(single) / len(single):.1f} Gbps")
    assert 0.4 <= sum(group) / (sum(group) + sum(single)) <= 0.6


@pytest.mark.parametrize("algorithm", ["multicast", "unicast", "chain", "tree"])
def test_only_a_chain_has_slices(lab, algorithm):
    log = run(lab, star(6) | broadcast(algorithm=algorithm, slices=4)).process.stderr
    assert ('slices: has no effect unless algorithm = "chain"' in log) == (algorithm != "chain")
