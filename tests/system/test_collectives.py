"""Each algorithm moves the bytes of its formula in the time of its formula. docs/explanations/training.md has them."""
from collections import Counter

import pytest

from harness.scenario import leaf_spine, star, table, workload
from system.graphs import (BOTH_WAYS, MIB, SCHEMES, busy_ports, bytes_by_pair, column, figures, play, play_live, rail,
                           refusal)

pytestmark = pytest.mark.patient

STEPPED = [(kind, algorithm) for kind in ("allreduce", "allgather", "reduce-scatter")
           for algorithm in ("ring", "halving-doubling")]


@pytest.mark.parametrize("kind, algorithm, members", [
    *((*each, 8) for each in STEPPED), ("allreduce", "ring", 2), ("allreduce", "ring", 5), ("alltoall", "ring", 8)])
def test_bytes_time_and_bandwidths(lab, kind, algorithm, members):
    size = 20 * MIB
    result = play(lab, star(members) | workload(kind, size=size, algorithm=algorithm))
    found = figures(result)
    factor = (2 if kind == "allreduce" else 1) * (members - 1) / members
    assert found["bytes"] == result.summary["rnic"]["received_bytes"] == round(members * factor * size)
    assert found["completion_us"] == pytest.approx(factor * size / BOTH_WAYS, rel=0.03)
    assert found["group_us"] == pytest.approx([found["completion_us"]])
    assert found["algbw_GBps"] == pytest.approx(size / found["completion_us"] / 1e3)
    assert found["busbw_GBps"] == pytest.approx(found["algbw_GBps"] * factor)
    assert f"busbw {found['busbw_GBps']:.2f} GB/s" in result.process.stdout
    assert min(column(result, "fct_us")[n] / ideal for n, ideal in enumerate(column(result, "ideal_us"))) >= 1


@pytest.mark.parametrize("members", [7, 8, 16])
def test_a_tree_takes_the_time_of_twice_its_buffer(lab, members):
    size = 32 * MIB
    result = play(lab, star(members) | workload("allreduce", size=size, algorithm="tree"))
    assert figures(result)["bytes"] == result.summary["rnic"]["received_bytes"] == 2 * (members - 1) * size
    assert figures(result)["completion_us"] == pytest.approx(2 * size / BOTH_WAYS, rel=0.03)


def test_who_sends_to_whom(lab):
    def pairs(algorithm):
        return bytes_by_pair(play(lab, star(8) | workload("allreduce", size=8000, algorithm=algorithm)))

    assert pairs("ring") == {(host, (host + 1) % 8): 14_000 for host in range(8)}
    assert pairs("halving-doubling") == {(host, host ^ 1 << k): 8000 >> k for host in range(8) for k in range(3)}
    first = [(0, 4), (4, 2), (4, 6), (2, 1), (2, 3), (6, 5), (6, 7)]
    edges = first + [(7 - a, 7 - b) for a, b in first]
    assert pairs("tree") == {pair: 4000 * n for pair, n in Counter(edges + [(b, a) for a, b in edges]).items()}


def test_a_small_buffer_is_faster_in_fewer_steps(lab):
    ring, tree, halving = (
        figures(play(lab, star(64) | workload("allreduce", size=4096, algorithm=algorithm)))["completion_us"]
        for algorithm in ("ring", "tree", "halving-doubling"))
    # A step crosses two links of 1 us, and so does the last ACK.
    assert ring == pytest.approx((2 * 63 + 1) * 2, rel=0.03)
    assert max(tree, halving) < ring / 7


@pytest.mark.parametrize("fabric", [star(8), rail(4, 2), rail(2, 4)], ids=["star", "2 rails", "4 rails"])
@pytest.mark.parametrize("kind, algorithm", [*STEPPED, ("allreduce", "tree"), ("alltoall", "ring")])
def test_an_odd_size_is_verified_to_the_byte(lab, fabric, kind, algorithm):
    size = 100_003
    scenario = fabric | workload(kind, size=size, algorithm=algorithm, qps=3, chunk="4KiB") | {"payload": "verified"}
    found = figures(play(lab, scenario))
    assert (found["bytes"], found["corrupt_bytes"]) == ((14 if kind == "allreduce" else 7) * size, 0)


def test_chunks_hide_the_delay_of_a_step(lab):
    def time(**keys):
        return figures(play(lab, star(8, delay="10us") | workload("allreduce", size="8MiB", **keys)))["completion_us"]

    sending = 14 * MIB / BOTH_WAYS
    assert time() == pytest.approx(sending + 2 * 20, rel=0.03)
    assert time(chunk="8MiB") == pytest.approx(sending + 15 * 20, rel=0.03)


def test_a_rings_memory_follows_what_is_in_flight(lab):
    small, large = (play(lab, star(2) | workload("allreduce", size=size, chunk="4KiB"), "--duration", "100us")
                    .timing["peak_memory_bytes"] for size in ("64MiB", "2GiB"))
    assert large < small + 16 * MIB


def test_count_repeats_a_collective(lab):
    once, thrice = (figures(play(lab, star(4) | workload("allgather", size="4MiB", count=n))) for n in (1, 3))
    assert (thrice["bytes"], thrice["messages"]) == (3 * once["bytes"], 3 * once["messages"])
    assert thrice["completion_us"] == pytest.approx(3 * once["completion_us"], rel=0.01)
    assert thrice["algbw_GBps"] == pytest.approx(once["algbw_GBps"], rel=0.01)


def test_channels_take_several_paths_and_keep_them(lab):
    def uplinks(**keys):
        result = play(lab, leaf_spine(2, 16, 1) | workload("allreduce", size="1MiB", count=8, **keys))
        assert figures(result)["bytes"] == 16 * MIB
        return len([port for port in busy_ports(result) if port.startswith("leaf0:spine")])

    # Its own data, and the ACKs for the other's.
    assert uplinks() <= 2 < 5 < uplinks(qps=8)


def test_listed_groups_have_their_own_order_and_times(lab):
    size = 12 * MIB
    result = play(lab, star(8) | workload("allreduce", size=size, groups=[[6, 1], [5, 0, 3, 2]]))
    assert set(bytes_by_pair(result)) == {(6, 1), (1, 6), (5, 0), (0, 3), (3, 2), (2, 5)}
    found = figures(result)
    assert found["group_us"] == pytest.approx([size / BOTH_WAYS, 1.5 * size / BOTH_WAYS], rel=0.03)
    assert found["busbw_GBps"] == pytest.approx(1.5 * size / found["group_us"][1] / 1e3)


def test_groups_that_overlap_share_their_links(lab):
    size = 8 * MIB
    found = figures(play(lab, star(4) | workload("allreduce", size=size, groups=[[0, 1, 2, 3]] * 2)))
    assert found["bytes"] == 12 * size
    assert found["group_us"] == pytest.approx([3 * size / BOTH_WAYS] * 2, rel=0.03)
    grid = workload("alltoall", size="1MiB", groups=[[0, 1], [2, 3], [0, 2], [1, 3]]) | {"payload": "verified"}
    assert figures(play(lab, star(4) | grid))["corrupt_bytes"] == 0


@pytest.mark.parametrize("fabric", [star(16), rail(4, 4)], ids=["star", "rails"])
def test_an_alltoall_at_line_rate_has_no_slowdown(lab, fabric):
    slowdown = figures(play(lab, fabric | workload("alltoall", size="16MiB")))["slowdown"]
    assert 1 <= slowdown["mean"] < 1.05


@pytest.mark.parametrize("servers, gpus", [(4, 4), (3, 4), (2, 8), (4, 2)])
def test_a_ring_uses_every_rail_and_no_spine(lab, servers, gpus):
    size, members = 48 * MIB, servers * gpus
    result = play(lab, rail(servers, gpus) | workload("allreduce", size=size))
    found = figures(result)
    assert found["bytes"] == 2 * (members - 1) * size
    assert found["nvlink_bytes"] == found["bytes"] * (gpus - 1) // gpus
    assert result.summary["rnic"]["received_bytes"] == found["bytes"] // gpus
    assert found["completion_us"] == pytest.approx(2 * (members - 1) / members * size / gpus / BOTH_WAYS, rel=0.03)
    assert busy_ports(result) == {f"leaf{host % gpus}:host{host}" for host in range(members)}


def test_a_tree_uses_every_rail_and_no_spine(lab):
    size = 64 * MIB
    result = play(lab, rail(8, 2) | workload("allreduce", size=size, algorithm="tree"))
    assert (figures(result)["bytes"], result.summary["rnic"]["received_bytes"]) == (30 * size, 14 * size)
    assert figures(result)["completion_us"] == pytest.approx(2 * size / 2 / BOTH_WAYS, rel=0.03)
    assert not [port for port in busy_ports(result) if "spine" in port]


def test_halving_doubling_begins_within_a_server(lab):
    size = 32 * MIB
    fabric = rail(4, 4, nvlink_rate="800Gbps")
    result = play(lab, fabric | workload("allreduce", size=size, algorithm="halving-doubling"))
    assert figures(result)["completion_us"] == pytest.approx(1.5 * size / 1e5 + 1.5 * size / 4 / BOTH_WAYS, rel=0.03)
    assert not [port for port in busy_ports(result) if "spine" in port]


def test_an_alltoall_changes_rails_over_nvlink(lab):
    size = 16 * MIB
    result = play(lab, rail(4, 4) | workload("alltoall", size=size))
    assert (figures(result)["bytes"], result.summary["rnic"]["received_bytes"]) == (15 * size, 12 * size)
    assert figures(result)["completion_us"] == pytest.approx(12 / 16 * size / BOTH_WAYS, rel=0.03)
    assert not [port for port in busy_ports(result) if "spine" in port]


@pytest.mark.parametrize("kind, algorithm, factor", [
    ("allreduce", "ring", 1.75), ("allreduce", "halving-doubling", 1.75), ("alltoall", "ring", 0.875)])
def test_one_server_needs_only_nvlink(lab, kind, algorithm, factor):
    size = 64 * MIB
    result = play(lab, rail(1, 8, nvlink_rate="800Gbps") | workload(kind, size=size, algorithm=algorithm))
    assert figures(result)["nvlink_bytes"] == figures(result)["bytes"] == 8 * factor * size
    assert figures(result)["completion_us"] == pytest.approx(factor * size / 1e5, rel=0.03)
    assert not busy_ports(result)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_carries_verified_collectives_under_loss(lab, scheme):
    scenario = leaf_spine(2, 2, 2) | SCHEMES[scheme] | {"payload": "verified"}
    scenario |= table("fault.f", kind="loss", probability=0.01, from_="leaf*", to="spine*", match="data")
    for algorithm in ("ring", "tree", "halving-doubling"):
        scenario |= workload("allreduce", algorithm, size="1MB", algorithm=algorithm)
    summary = play(lab, scenario | workload("alltoall", size="2MB")).summary
    assert [(each["bytes"], each["corrupt_bytes"]) for each in summary["workloads"].values()] == [(6_000_000, 0)] * 4
    assert summary["rnic"]["retransmitted_packets"] > 0


def test_a_member_that_is_cut_off_fails_the_collective(lab):
    cut = table("fault.cut", kind="down", from_="host2", to="leaf0", at="100us")
    found = figures(play(lab, star(4) | workload("allreduce", size="8MiB") | cut, status=1))
    assert found["completed"] + found["failed"] == found["messages"] == 24
    assert (found["algbw_GBps"], found["busbw_GBps"], found["group_us"]) == (None, None, None)


@pytest.mark.parametrize("kind, keys, cause", [
    ("allreduce", {"algorithm": "halving-doubling"}, "needs a power of two, and a group has 6 members"),
    ("allgather", {"algorithm": "tree"}, "a tree can only do an Allreduce"),
    ("alltoall", {"algorithm": "tree"}, "has no other algorithm"),
    ("allreduce", {"groups": [[0, 1], [2]]}, "a group needs two members"),
    ("allreduce", {"groups": [[0, 1, 0]]}, "host 0 is there twice"),
    ("allreduce", {"groups": [[0, 6]]}, "no host 6"),
    ("allreduce", {"count": 10**6}, "10000000")])
def test_what_cannot_run_is_refused(lab, kind, keys, cause):
    assert cause in refusal(lab, star(6) | workload(kind, **keys))


@pytest.mark.parametrize("kind, algorithm", [("allreduce", "ring"), ("allreduce", "tree"), ("alltoall", "ring")])
def test_a_collective_runs_live(lab, kind, algorithm):
    found = figures(play_live(lab, rail(2, 2, rate="1Gbps") | workload(kind, size="1MB", algorithm=algorithm)))
    assert (found["bytes"], found["corrupt_bytes"]) == (6_000_000 if kind == "allreduce" else 3_000_000, 0)
    assert 0 < found["nvlink_bytes"] < found["bytes"]
