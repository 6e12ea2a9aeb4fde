"""What users of other RDMA simulators trip on."""
import signal

import pytest

from harness import ROOT, SPINDRIFT
from harness.scenario import Run, leaf_spine, run, star, table, workload

pytestmark = pytest.mark.patient

BULK = workload("stream", from_=0, to=1, size="64KiB", count=128, qps=32, depth=2)
ONE_MESSAGE = workload("stream", from_=0, to=1, size="10KiB", count=1)


def sent_by(summary, node, prefix):
    return [port["tx_packets"] for name, port in summary["nodes"][node]["ports"].items() if name.startswith(prefix)]


def test_four_parallel_links_all_carry_traffic_and_one_can_fail_alone(lab):
    scenario = leaf_spine(2, 1, 1, parallel_links=4) | BULK
    assert [count > 0 for count in sent_by(run(lab, scenario).summary, "leaf0", "spine0")] == [True] * 4

    summary = run(lab, scenario | table("fault.cut", kind="down", from_="leaf0", to="spine0", index=2)).summary
    assert [count > 0 for count in sent_by(summary, "leaf0", "spine0")] == [True, True, False, True]


def test_routes_follow_a_distant_failure_after_their_delay(lab):
    scenario = BULK | table("fault.cut", kind="down", from_="spine0", to="leaf1", at="20us")
    lost = [run(lab, scenario | leaf_spine(2, 2, 1, reconvergence=delay)).summary["switch"]["drops"]["no_route"]
            for delay in ("1us", "50us")]
    assert lost[0] * 5 < lost[1]


def test_mixed_rates_need_no_settings(lab):
    scenario = leaf_spine(2, 2, 8, host_rate="40Gbps", fabric_rate="400Gbps")
    scenario |= table("topology.link.slow", from_="host15", to="leaf1", rate="10Gbps")
    summary = run(lab, scenario | workload("incast", from_=list(range(15)), to=15, size="1MB")).summary
    assert not any(summary["switch"]["drops"].values())
    assert summary["switch"]["ecn_marked"] > 0 and summary["rnic"]["timeouts"] == 0


def test_a_bad_topology_file_is_refused_with_its_line(lab):
    lab.write("net.txt", "3 1 1\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 0\n")
    result = run(lab, table("topology", kind="file", file="net.txt") | ONE_MESSAGE, status=2)
    assert "net.txt:4" in result.process.stderr or "net.txt:1" in result.process.stderr


def test_files_are_read_as_people_save_them_and_a_late_first_flow_costs_no_wait(lab):
    lab.write("net.txt", "\ufeff3 1 2\r\n2\r\n0 2 100Gbps 0.001ms 0\r\n1\t2 100gbps 1000ns 0\r\n\r\nFrom our lab\r\n")
    lab.write("flows.txt", "2\r\n0 1 3 100000 2.0\r\n1 0 3 100000 2.00001\r\nsrc dst pg size start")
    result = run(lab, table("topology", kind="file", file="net.txt") | workload("flows", file="flows.txt"))
    assert [float(row["start_us"]) for row in result.rows("flows.csv")] == [0, 10]
    assert max(float(row["time_us"]) for row in result.rows("series.csv")) < 100


def test_three_tiers_of_ecmp_use_every_core(lab):
    scenario = table("topology", kind="fat-tree", k=4) | workload("stream", from_=0, to=15, size=1, count=64, qps=64)
    nodes = run(lab, scenario).summary["nodes"]
    assert all(nodes[f"core{number}"]["rx_packets"] > 0 for number in range(4))


@pytest.mark.parametrize("faults", [
    table("fault.f", kind="drop", from_="leaf0", to="host1", match="data", psn=9),
    table("fault.f", kind="drop", from_="host1", to="leaf0", match="ack", nth=10),
    table("fault.f", kind="drop", from_="leaf0", to="host1", match="data", nth=2)
    | table("fault.g", kind="drop", from_="host1", to="leaf0", match="nak", nth=1),
], ids=["last packet", "last ack", "nak"])
def test_a_loss_that_nothing_follows_is_repaired(lab, faults):
    summary = run(lab, star(2) | ONE_MESSAGE | faults).summary
    assert summary["rnic"]["timeouts"] == 1 and summary["switch"]["drops"]["fault"] >= 1


@pytest.mark.parametrize("payload", ["verified", "elided"])
@pytest.mark.parametrize("kind, keys, counter", [
    ("loss", {}, "naks_sent"), ("corrupt", {}, "icrc_errors"), ("duplicate", {}, "duplicate_packets"),
    ("delay", {"by": "2us"}, "out_of_sequence_packets")])
def test_every_transfer_finishes_under_each_fault(lab, payload, kind, keys, counter):
    fault = table("fault.f", kind=kind, from_="*", to="*", probability=0.005, **keys)
    summary = run(lab, leaf_spine(2, 2, 2) | workload("allreduce", size="400KB") | fault | {"payload": payload}).summary
    assert summary["rnic"][counter] > 0
    assert summary["workloads"]["w"]["corrupt_bytes"] == (0 if payload == "verified" else None)


def test_a_rate_fault_slows_its_link(lab):
    scenario = star(2) | workload("stream", from_=0, to=1, size="1MiB", duration="1ms")
    summary = run(lab, scenario | table("fault.f", kind="rate", from_="host0", to="leaf0", rate="10Gbps")).summary
    assert summary["workloads"]["w"]["goodput_gbps"] == pytest.approx(10 * 1024 / 1106, rel=0.01)


@pytest.mark.parametrize("topology, fault", [
    (star(9), {"from_": "host8", "rate": "100Mbps"}),
    (star(9, rate="25Gbps", delay="5us"), {"from_": "host[0-7]", "rate": "400Gbps"})], ids=["slower", "faster"])
def test_a_fabric_stays_lossless_when_a_fault_changes_a_rate(lab, topology, fault):
    scenario = topology | table("fault.f", kind="rate", to="leaf0", **fault) | workload("incast", to=8, size="1MB")
    summary = run(lab, scenario | {"switch.ecn.enabled": False, "payload": "elided"}).summary
    assert summary["rnic"]["timeouts"] == summary["switch"]["watchdog_trips"] == 0
    assert not any(summary["switch"]["drops"].values())


def test_an_incast_that_fills_three_tiers_resends_nothing(lab):
    scenario = table("topology", kind="fat-tree", k=12) | workload("incast", to=0, size="500KB")
    summary = run(lab, scenario | {"switch.ecn.enabled": False, "payload": "elided", "rnic.path_mtu": 4096}).summary
    assert summary["rnic"]["timeouts"] == summary["switch"]["watchdog_trips"] == 0


@pytest.mark.parametrize("watchdog, status", [("0s", 1), ("300us", 0)], ids=["without", "with"])
def test_only_the_watchdog_ends_a_pfc_deadlock(lab, watchdog, status):
    # Each host sends two switches further round a ring, so every ring link waits for the next.
    links = [f"{n} {5 + n} 100Gbps 1us 0\n{5 + n} {5 + (n + 1) % 5} 100Gbps 1us 0\n" for n in range(5)]
    lab.write("ring.txt", "10 5 10\n5 6 7 8 9\n" + "".join(links))
    scenario = table("topology", kind="file", file="ring.txt") | {
        "switch.ecn.enabled": False, "payload": "elided", "switch.pfc.alpha": 0.004,
        "switch.pfc.watchdog": watchdog, "rnic.ack_timeout": "2ms"}
    for host in range(5):
        scenario |= workload("stream", f"w{host}", from_=host, to=(host + 2) % 5, size="2MB", count=1)
    assert (run(lab, scenario, status=status).summary["switch"]["watchdog_trips"] > 0) == (status == 0)


def test_qps_can_be_connected_across_a_lossy_fabric(lab):
    scenario = leaf_spine(2, 2, 2) | workload("permutation", size="100KB") | {"connect": "cm"}
    summary = run(lab, scenario | table("fault.f", kind="loss", from_="*", to="*", probability=0.01)).summary
    assert summary["workloads"]["w"]["completed"] == 4 and summary["workloads"]["w"]["corrupt_bytes"] == 0


@pytest.mark.parametrize("traffic", [ONE_MESSAGE, workload("allreduce", size="1MB")], ids=["stream", "allreduce"])
def test_a_link_that_stays_down_ends_the_run_and_names_the_qp(lab, traffic):
    result = run(lab, star(3) | traffic | table("fault.cut", kind="down", from_="leaf0", to="host1"), status=1)
    result.process.wait_for_output(r"QP 0x\w+ to .* PSN 0x\w+ with IBV_WC_RETRY_EXC_ERR: the peer is dead or cut off")
    assert not result.summary["ok"] and "FAILED" in result.process.stdout


@pytest.mark.parametrize("buffer", ["100KB", "1MB", "2MB"])
def test_a_tiny_buffer_is_lossless_or_warned_of(lab, buffer):
    scenario = star(17) | {"switch.buffer": buffer, "switch.ecn.enabled": False}
    result = Run(lab, scenario | workload("incast", from_=list(range(16)), to=16, size="200KB"))
    result.process.wait()
    is_warned = "lossless" in result.process.stderr
    assert is_warned == (buffer == "100KB")
    assert is_warned or result.summary["switch"]["drops"]["buffer_full"] == 0


def test_pfc_and_dcqcn_work_with_one_ack_for_many_packets(lab):
    summary = run(lab, ROOT / "configs/scenarios/incast.toml", "--set", "rnic.ack_every=256").summary
    assert summary["rnic"]["acks_sent"] * 50 < summary["rnic"]["data_packets"]
    assert summary["rnic"]["cnps_sent"] > 0 and summary["rnic"]["retransmitted_packets"] == 0


def test_a_run_without_a_pause_shows_the_zero_and_how_near_it_came(lab):
    result = run(lab, star(2) | ONE_MESSAGE)
    assert result.summary["switch"]["pause_frames"] == 0
    result.process.wait_for_output(r"PFC: 0 pause frames; peak ingress queue [\d,]+ B, pause threshold [\d,]+ B")


def test_a_misspelt_or_ineffective_key_is_named_and_the_run_says_what_is_active(lab):
    assert "load_balancer" in run(lab, star(2) | {"switch.load_balancr": "ecmp"}, status=2).process.stderr
    log = run(lab, star(2) | ONE_MESSAGE | {"switch.ecn.enabled": False, "switch.ecn.pmax": 0.5}).process.stderr
    assert "pmax" in log and "no effect" in log and "ECN off" in log


def test_a_scenario_and_its_effective_config_repeat_to_the_byte(lab):
    first = run(lab, ROOT / "configs/scenarios/faults.toml", name="first")
    again = run(lab, first.folder / "config.toml", name="again")
    for file in ("summary.json", "flows.csv", "series.csv", "config.toml", "last_hop.pcap"):
        assert (first.folder / file).read_bytes() == (again.folder / file).read_bytes(), file
    other = run(lab, ROOT / "configs/scenarios/faults.toml", "--set", "seed=2", name="other")
    assert other.rows("flows.csv") != first.rows("flows.csv")


def test_a_capture_of_elided_packets_has_true_icrcs(lab, test_data):
    result = run(lab, ROOT / "configs/scenarios/faults.toml", "--set", "payload=elided")
    lab.run(test_data / "tools/icrc.py", result.folder / "last_hop.pcap")


@pytest.mark.parametrize("topology", [star(5000), leaf_spine(100, 8, 50)], ids=["star", "leaf-spine"])
def test_5000_hosts_and_one_flow_take_little_memory(lab, topology):
    assert run(lab, topology | ONE_MESSAGE).timing["peak_memory_bytes"] < 300 << 20


def test_a_long_run_shows_progress_and_leaves_partial_results(lab):
    result = Run(lab, star(2) | workload("stream", from_=0, to=1, size="1MiB", duration="100s"))
    result.process.wait_for_output("messages done")
    result.process.stop(signal.SIGINT)
    assert result.summary["partial"] and result.summary["workloads"]["w"]["completed"] > 0
    assert "PARTIAL" in result.process.stdout


def test_every_column_names_its_unit(lab):
    result = run(lab, ROOT / "configs/scenarios/incast.toml", "--set", "switch.ecn.enabled=false")
    assert ",".join(result.rows("flows.csv")[0]) == "workload,src,dst,bytes,start_us,fct_us,ideal_us,status"
    series = result.rows("series.csv")
    assert ",".join(series[0]) == "time_us,kind,name,goodput_gbps,load_gbps,queue_bytes,paused_us"
    for column in ("goodput_gbps", "load_gbps", "queue_bytes", "paused_us"):
        assert any(float(row[column] or 0) > 0 for row in series), column
    loads = [float(row["load_gbps"]) for row in series if row["kind"] == "uplink" and row["name"].startswith("leaf0:")]
    frame_bytes = 4 * (1_000_000 + 977 * 58 + 16)
    assert sum(loads) * 10e-6 * 1e9 / 8 == pytest.approx(frame_bytes, rel=0.001)


def test_a_full_disk_leaves_the_earlier_results(lab):
    earlier = run(lab, star(2) | ONE_MESSAGE)
    before = (earlier.folder / "summary.json").read_bytes()
    full = lab.run("prlimit", "--fsize=4096", SPINDRIFT, "run", "fabric.toml", "--set", "seed=2", status=1)
    assert "cannot write" in full.stderr
    assert (earlier.folder / "summary.json").read_bytes() == before


SCALED_DOWN = {"fat-tree": ["--set", "topology.k=4"], "attach": ["--clock", "live", "--duration", "50ms"],
               "storage": ["--set", "workload.storage.duration=100us", "--set", "workload.storage.warmup=20us"],
               "themis": ["--set", "workload.collective.size=1MB"]}
SCALED_DOWN["lab"] = SCALED_DOWN["attach"]
SCALED_DOWN["gemma"] = SCALED_DOWN["storage"]


@pytest.mark.parametrize("scenario", sorted((ROOT / "configs/scenarios").glob("*.toml")), ids=lambda path: path.stem)
def test_every_scenario_is_valid_and_runs(lab, scenario):
    flags = SCALED_DOWN.get(scenario.stem, [])
    if scenario.stem == "attach":
        flags = [*flags, "--set", f"attach.server_a.device={lab.memif().server}"]
    assert lab.run(SPINDRIFT, "run", scenario, "--check", *flags).stderr == ""
    summary = run(lab, scenario, *flags).summary
    assert all(result["completed"] == result["messages"] > 0 for result in summary["workloads"].values())


def test_a_large_fabric_has_its_counters_in_tables(lab):
    def incast(hosts):
        scenario = leaf_spine(hosts // 16, 2, 16) | workload("incast", from_=[1, 2, 3], to=0, size="1MB")
        return run(lab, scenario | {"payload": "elided", "switch.ecn.enabled": False}, name="fabric")

    large = incast(512)
    summary, nodes, ports, queues = large.summary, *(large.rows(f"{name}.csv") for name in ("nodes", "ports", "queues"))
    assert summary["format"] == 2 and "nodes" not in summary and len(nodes) == 512 + 32 + 2
    for kind in ("rnic", "switch"):
        assert sum(int(row["tx_bytes"]) for row in nodes if row["kind"] == kind) == summary[kind]["tx_bytes"]
    assert [(row["node"], row["port"]) for row in ports] == [
        *((f"host{n}", "leaf0") for n in range(4)), *(("leaf0", f"host{n}") for n in range(4))]

    small = incast(32)
    assert small.summary["format"] == 1 and not list(small.folder.glob("[npq]*.csv"))
    leaf, host = small.summary["nodes"]["leaf0"], small.summary["nodes"]["host0"]
    assert (int(nodes[0]["served.bytes"]), nodes[0]["flooded"]) == (host["served"]["bytes"], "")
    assert int(ports[4]["tx_bytes"]) == leaf["ports"]["host0"]["tx_bytes"] > 3_000_000
    sent = {(row["port"], int(row["priority"])): int(row["tx_packets"]) for row in queues}
    assert {queue: count for queue, count in sent.items() if count} == {
        (name, priority): queue["tx_packets"] for name, port in leaf["ports"].items()
        for priority, queue in enumerate(port["priorities"]) if queue["tx_packets"]}


def test_a_workload_has_rows_in_the_series_only_while_it_runs(lab):
    scenario = star(2) | {"series.interval": "10us"}
    for n in range(3):
        scenario |= workload("stream", f"w{n}", from_=0, to=1, size="100KB", count=2, start=f"{n}ms")
    rows = [row for row in run(lab, scenario).rows("series.csv") if row["kind"] == "workload"]

    assert [row["name"] for row in rows] == ["w0"] * 3 + ["w1"] * 3 + ["w2"] * 3
    assert sum(float(row["goodput_gbps"]) for row in rows) * 10e3 / 8 == pytest.approx(600_000, rel=1e-4)


def test_a_group_whose_leaf_is_cut_off_under_spraying_fails_in_good_order(lab):
    scenario = leaf_spine(4, 2, 1, reconvergence="40us") | {"switch.load_balancer": "random", "rnic.recovery": "nic-sr"}
    scenario |= table("fault.cut", kind="down", from_="leaf1", to="spine*", at="11us")
    result = run(lab, scenario | workload("broadcast", from_=0, size="1MB", count=3), status=1)
    assert "to 198.18.1.10 failed" in result.process.stderr and not result.summary["ok"]
