"""The newer transports give the results of uet-htsim and conweave-ns3. docs/explanations/transports.md has both."""
import re

import pytest

from harness.scenario import ULTRA_ETHERNET, ns3_reference, table, workload
from system.transports import ELIDED, finish

pytestmark = pytest.mark.patient


def oversubscribed_tree(lab):
    """fat_tree_128_4os.topo: a fat-tree of 128 hosts whose aggregation switches have one uplink each."""
    links = ([(host, 128 + host // 4) for host in range(128)]
             + [(128 + leaf, 160 + leaf // 4 * 4 + n) for leaf in range(32) for n in range(4)]
             + [(160 + middle, 192 + middle % 4) for middle in range(32)])
    lines = [f"196 68 {len(links)}", " ".join(map(str, range(128, 196))), *(f"{a} {b} 100Gbps 1us 0" for a, b in links)]
    return table("topology", kind="file", file=str(lab.write("tree.txt", "\n".join(lines) + "\n")))


def flows_of(lab, matrix):
    rows = re.findall(r"^(\d+)->(\d+).*size (\d+)", matrix.read_text(), re.MULTILINE)
    text = "src,dst,bytes,start_us\n" + "".join(f"{','.join(row)},0\n" for row in rows)
    return workload("flows", file=str(lab.write("flows.csv", text)))


def assert_in_the_same_order(ours, theirs, tie):
    """Two of theirs that are within `tie` of each other have no order."""
    for first in theirs:
        for second in theirs:
            assert theirs[first] * (1 + tie) >= theirs[second] or ours[first] < ours[second], ours


@pytest.mark.parametrize("matrix, k, theirs", [
    ("one", 4, {"reps": 176.2, "oblivious": 176.2}),
    ("incast", 4, {"reps": 2466.7, "oblivious": 2454.9}),
    ("perm_128n_128c_2MB", 8, {"reps": 195.1, "oblivious": 218.7, "fixed": 680.9}),
    ("perm_128n_128c_2MB", None, {"reps": 738.9, "oblivious": 759.5}),
    ("perm_1024n_1024c_0u_2000000b", 16, {"reps": 198.2, "oblivious": 212.4}),
], ids=["one", "incast", "permutation", "oversubscribed", "1024"])
def test_the_last_flow_ends_when_it_does_in_htsim(lab, test_data, matrix, k, theirs):
    scenario = ELIDED | ULTRA_ETHERNET | flows_of(lab, test_data / f"traces/htsim-cm/{matrix}.cm")
    scenario |= table("topology", kind="fat-tree", k=k) if k else oversubscribed_tree(lab)
    ours = {}
    for entropy in theirs:
        summary = finish(lab, scenario | {"rnic.entropy": entropy}).summary
        ours[entropy] = summary["workloads"]["w"]["completion_us"]
        assert summary["rnic"]["timeouts"] == 0

    print(ours)
    assert ours == pytest.approx(theirs, rel=0.05)
    assert_in_the_same_order(ours, theirs, tie=0.01)


@pytest.mark.parametrize("flows, theirs", [
    ("incast_16", {"hpcc": 13.97, "timely": 12.29, "dctcp": 13.46}),
    ("storage_50", {"hpcc": 1.294, "timely": 2.902, "dctcp": 1.520, "hpcc, ACKs with data": 1.378,
                    "dctcp, ACKs with data": 1.807}),
], ids=["incast_16", "storage_50"])
def test_the_mean_slowdown_is_that_of_ns3(lab, test_data, flows, theirs):
    # Each scheme brings its own marking.
    scenario = {key: value for key, value in ns3_reference(test_data, flows).items() if "switch.ecn" not in key}
    ours = {}
    for case in theirs:
        control, _, has_acks_with_data = case.partition(",")
        settings = table("rnic", congestion_control=control, ack_dscp=26 if has_acks_with_data else 48)
        summary = finish(lab, scenario | settings).summary
        ours[case] = summary["workloads"]["w"]["slowdown"]["mean"]
        assert summary["rnic"]["retransmitted_packets"] == 0

    print(ours)
    assert ours == pytest.approx(theirs, rel=0.1)
    assert_in_the_same_order(ours, theirs, tie=0.01)
