"""No default and no timer decides a result, and a run that is slow all the same says why."""
import pytest

from harness import SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import leaf_spine, run, star, table, workload

pytestmark = pytest.mark.patient

ELIDED = {"payload": "elided"}
ONE_MESSAGE = workload("stream", from_=0, to=1, size="10KiB", count=1)
LOST_TAIL = table("fault.f", kind="drop", from_="leaf0", to="host1", match="data", psn=9)


def fat_tree(k, **keys):
    return table("topology", kind="fat-tree", k=k, **keys)


def test_held_packets_do_not_freeze_a_full_fabric(lab, test_data):
    cdf = test_data / "cdf/WebSearch_distribution.txt"
    scenario = ELIDED | fat_tree(4, hosts_per_leaf=4) | workload("incast", "incast", to=7, size="1MB", start="1ms")
    scenario |= workload("poisson", cdf=str(cdf), host_load=0.4, duration="3ms")

    def mean_slowdown(settings):
        """One seed's figure depends on a few collisions of its longest flows."""
        summaries = [run(lab, scenario | settings | {"seed": seed}).summary for seed in (1, 2, 3, 4)]
        assert all(each["warnings"] == [] and each["rnic"]["naks_sent"] == 0 for each in summaries)
        return sum(each["workloads"]["w"]["slowdown"]["mean"] for each in summaries) / len(summaries)

    ecmp = mean_slowdown({})
    for rule in ("published", "least-wait"):
        assert mean_slowdown({"switch.load_balancer": "gemma", "switch.gemma.rule": rule}) < 1.1 * ecmp


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_incast_does_not_escape_pfc_by_moving(lab, seed):
    scenario = ELIDED | leaf_spine(4, 4, 4) | {"seed": seed, "rnic.path_mtu": 4096, "switch.load_balancer": "gemma"}
    summary = run(lab, scenario | workload("incast", to=0, size="4MB")).summary
    assert summary["switch"]["held_packets"] > 1000 and summary["rnic"]["retransmitted_packets"] == 0


def test_gemma_does_not_sit_out_its_timer_for_a_lost_tail(lab):
    scenario = ELIDED | leaf_spine(2, 4, 8) | {"switch.load_balancer": "gemma", "switch.gemma.threshold": 8}
    scenario |= workload("permutation", size="4MB") | table(
        "fault.f", kind="loss", from_="spine*", to="leaf*", match="data", probability=0.02, until="200us")
    counters = run(lab, scenario).summary["switch"]
    assert counters["reroutes"] > 50 and counters["hold_timeouts"] == counters["hold_overflows"] == 0


def test_a_resend_in_a_large_fabric_waits_only_as_long_as_its_incast_takes(lab):
    scenario = ELIDED | fat_tree(6, host_rate="10Gbps", fabric_rate="40Gbps") | {"switch.load_balancer": "conweave"}
    for target in (0, 13, 26, 39):
        scenario |= workload("incast", f"w{target}", to=target, size="100KB")
    assert 4580 < run(lab, scenario).summary["elapsed_us"] < 12_000


@pytest.mark.parametrize("topology", [star(2), fat_tree(8), fat_tree(8, host_rate="10Gbps")], ids=str)
def test_a_lost_tail_costs_the_same_in_any_fabric_and_is_reported(lab, topology):
    result = run(lab, topology | ONE_MESSAGE | LOST_TAIL | {"series.interval": "5ms"})
    summary = result.summary

    assert summary["workloads"]["w"]["timed_out_us"] == 4194.304
    assert summary["workloads"]["w"]["completion_us"] == pytest.approx(4194.304, abs=30)
    assert summary["mostly_timeouts"] and summary["stalls"] == 1
    assert summary["stalled_us"] == pytest.approx(4194, abs=200)
    assert "warning: mostly timeouts" in result.process.stdout and "warning: stalled" in result.process.stdout


def test_a_workload_of_timeouts_is_named_beside_one_that_keeps_the_fabric_busy(lab):
    busy = workload("stream", "busy", from_=2, to=3, duration="20ms")
    summary = run(lab, ELIDED | star(4, rate="10Gbps") | ONE_MESSAGE | LOST_TAIL | busy).summary
    assert summary["stalls"] == 0 and len(summary["warnings"]) == 1 and 'workload "w"' in summary["warnings"][0]


def test_timeouts_that_come_in_turn_on_several_qps_add_up(lab):
    lab.write("flows.csv", "src,dst,bytes,start_us\n0,1,100,0\n0,1,100,10000\n0,1,100,20000\n")
    lost = table("fault.f", kind="drop", from_="leaf0", to="host1", match="data", nth=[1, 3, 5])
    summary = run(lab, star(2) | workload("flows", file="flows.csv") | lost).summary
    assert summary["workloads"]["w"]["timed_out_us"] == 4194.304 < summary["elapsed_us"] / 5
    assert summary["mostly_timeouts"] and summary["stalls"] == 3


def test_retries_outlast_a_cut_that_heals(lab):
    cut = table("fault.cut", kind="down", from_="leaf0", to="host1", until="2s")
    assert 2e6 < run(lab, star(2) | ONE_MESSAGE | cut).summary["elapsed_us"] < 2.4e6


def test_irns_own_timeouts_count_too(lab):
    lost = LOST_TAIL | {"fault.f.psn": list(range(10)), "rnic.recovery": "irn"}
    summary = run(lab, star(2) | ONE_MESSAGE | lost).summary
    assert summary["mostly_timeouts"] and summary["workloads"]["w"]["timed_out_us"] == 7 * 320 + 3 * 100


def test_waiting_for_a_start_or_a_rate_limit_is_no_stall(lab):
    scenario = star(2) | ONE_MESSAGE | {"rnic.scheduler": "palos"} | table("tenant.slow", rate_limit="2Mbps")
    scenario |= workload("stream", "late", from_=0, to=1, op="read", size="32KiB", count=1, start="50ms",
                         tenant="slow")
    summary = run(lab, scenario).summary
    assert summary["elapsed_us"] > 120_000 and summary["warnings"] == []


def test_compare_says_which_rows_stalled(lab):
    lab.write("tail.toml", as_toml(star(2) | ONE_MESSAGE | LOST_TAIL))
    lines = lab.run(SPINDRIFT, "compare", "tail.toml", "--vary", "fault.f.psn=2,9").stdout.splitlines()
    assert [line.endswith("1 stalled, 1 mostly timeouts") for line in lines[1:3]] == [False, True]


@pytest.mark.parametrize("streams", [[(0, 1, 60_000)], [(0, 1, 3000), (2, 1, 3000), (0, 3, 3000)]],
                         ids=["one", "three"])
def test_reads_on_many_qps_wait_for_their_turn(lab, streams):
    scenario = ELIDED | star(4, rate="10Gbps") | {"rnic.path_mtu": 4096}
    for reader, source, qps in streams:
        scenario |= workload("stream", f"w{reader}{source}", from_=reader, to=source, op="read", size="8KiB", qps=qps,
                             count=qps)
    summary = run(lab, scenario).summary
    assert summary["rnic"]["retransmitted_packets"] == 0 and summary["warnings"] == []


def test_a_read_waits_for_the_flows_of_its_responder(lab):
    lab.write("flows.csv", "src,dst,bytes,start_us\n" + "1,2,8192,0\n" * 9000)
    scenario = ELIDED | star(3, rate="1Gbps") | {"rnic.path_mtu": 4096} | workload("flows", "many", file="flows.csv")
    assert run(lab, scenario | workload("stream", from_=0, to=1, op="read", count=1)).summary["rnic"]["timeouts"] == 0


@pytest.mark.parametrize("senders, port", [([1], "host1:leaf0"), ([2, 3], "leaf0:host0")], ids=["rnic", "switch"])
def test_a_starved_class_is_told_where_and_by_which(lab, senders, port):
    scenario = ELIDED | star(4, rate="10Gbps") | table("class.hi", dscp=10, priority=5)
    scenario |= {"rnic.path_mtu": 4096, "rnic.congestion_control": "none"}
    scenario |= workload("stream", from_=0, to=1, count=1, start="100us")
    for host in senders:
        scenario |= workload("stream", f"h{host}", from_=host, to=0, class_="hi", duration="200ms")
    result = run(lab, scenario, status=1)

    cause = f'class "hi" (priority 5) starved priority 3 at port {port}'
    assert cause in result.summary["workloads"]["w"]["errors"][0] and cause in result.process.stdout
    assert cause in result.process.stderr and "dead" not in result.process.stderr


def allreduce_with_cut(lab, topology, balancer, **cut):
    scenario = ELIDED | topology | {"rnic.path_mtu": 4096, "rnic.recovery": "nic-sr", "switch.load_balancer": balancer}
    scenario |= workload("allreduce", size="32MiB", groups=4) | table("fault.cut", kind="down", **cut)
    return run(lab, scenario).summary


@pytest.mark.parametrize("topology, ends, links_allow_us", [
    (leaf_spine(8, 4, 4, rate="400Gbps"), {"from_": "leaf0", "to": "spine0"}, 1700),
    (fat_tree(4, hosts_per_leaf=2, rate="400Gbps"), {"from_": "agg0", "to": "core0"}, 1400)],
    ids=["two tiers", "three"])
def test_themis_steers_round_a_distant_failure_at_once(lab, topology, ends, links_allow_us):
    summary = allreduce_with_cut(lab, topology, "themis", at="300us", **ends)
    assert summary["elapsed_us"] < 3 * links_allow_us
    assert summary["switch"]["route_notices"] > 0 and summary["switch"]["drops"]["no_route"] < 100


@pytest.mark.parametrize("balancer", ["ecmp", "themis"])
def test_a_link_that_is_down_at_the_start_was_never_in_the_routes(lab, balancer):
    summary = allreduce_with_cut(lab, leaf_spine(4, 4, 4, rate="400Gbps"), balancer, from_="leaf0", to="spine0")
    assert not any(summary["switch"]["drops"].values())


@pytest.mark.parametrize("topology", [
    leaf_spine(2, 4, 1, fabric_rate="100Mbps"), leaf_spine(2, 4, 1),
    fat_tree(4, hosts_per_leaf=1, fabric_rate="25Gbps"),
    leaf_spine(2, 2, 1, rate="25Gbps") | table("fault.f", kind="rate", from_="*", to="*", rate="100Gbps")], ids=str)
def test_the_ideal_time_is_one_floor_for_every_scheme(lab, topology):
    scenario = ELIDED | topology | {"rnic.recovery": "fasr", "rnic.congestion_control": "none"}
    far = 7 if topology["topology.kind"] == "fat-tree" else 1
    for index, size in enumerate([1, 1025, 1500, 2049, 4096, 65536, 500_000]):
        scenario |= workload("stream", f"w{index}", from_=0, to=far, size=size, count=1, start=f"{index * 50}ms")
    runs = [run(lab, scenario | {"switch.load_balancer": balancer}, name=balancer).rows("flows.csv")
            for balancer in ("ecmp", "random", "adaptive", "themis", "gemma", "conweave")]

    assert len({tuple(row["ideal_us"] for row in rows) for rows in runs}) == 1
    for rows in zip(*runs):
        assert 1 <= min(float(row["fct_us"]) / float(row["ideal_us"]) for row in rows) < 1.15


def test_a_faster_detour_sets_the_ideal_time(lab):
    links = ["0 2 100Gbps", "1 3 100Gbps", "2 3 10Gbps", "2 4 100Gbps", "3 4 100Gbps"]
    lab.write("net.txt", "5 3 5\n2 3 4\n" + "".join(f"{link} 1us 0\n" for link in links))
    scenario = table("topology", kind="file", file="net.txt") | workload("incast", to=1, size="1MB")
    summary = run(lab, scenario | table("fault.cut", kind="down", from_="leaf0", to="leaf1")).summary
    assert summary["workloads"]["w"]["slowdown"]["max"] == pytest.approx(1, abs=1e-6)
