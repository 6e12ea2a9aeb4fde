"""Rails, NVLink, hosts with two links, and the topology files of SimAI and htsim."""
import pytest

from harness.scenario import run, table, workload
from system.graphs import MIB, ONE_WAY, SCHEMES, busy_ports, column, figures, play, play_live, rail, refusal

pytestmark = pytest.mark.patient

# Two servers of three GPUs. Each GPU has two NVSwitches, and the leaf of its rail.
SIMAI = "14 3 4 4 21 H100\n6 7 8 9 10 11 12 13\n" + "".join(
    f"{gpu} {6 + gpu // 3 * 2} 400Gbps 0.0001ms 0\n{gpu} {7 + gpu // 3 * 2} 400Gbps 0.0001ms 0\n"
    f"{gpu} {10 + gpu % 3} 100Gbps 0.001ms 0\n" for gpu in range(6)) + "".join(
    f"{leaf} 13 100Gbps 0.001ms 0\n" for leaf in (10, 11, 12))

# Hosts 0 and 1 are below leaves 0 and 1, and hosts 2 and 3 below leaves 2 and 3.
DUAL = "9 5 12\n4 5 6 7 8\n" + "".join(
    f"{host} {4 + host // 2 * 2 + side} 100Gbps 1us 0\n" for host in range(4) for side in (0, 1)) + "".join(
    f"{leaf} 8 400Gbps 1us 0\n" for leaf in range(4, 8))

HTSIM = """\
# Two pods of two leaves.
Nodes 8
Tiers 3
Podsize 4

Tier 0
Downlink_speed_Gbps 100
Radix_Down 2
Radix_Up 2
Downlink_Latency_ns 1000
Switch_Latency_ns 200

Tier 1
Downlink_speed_Gbps 100
Radix_Down 2
Radix_Up 2
Downlink_Latency_ns 2000

tier 2
downlink_speed_gbps 100
radix_down 4
bundle 2
downlink_latency_ns 3000
"""


def from_text(lab, text):
    return table("topology", kind="file", file=str(lab.write("net.txt", text)))


def lone_flows(lab, fabric, *receivers, size=1000):
    """The FCT from host 0 to each, which must be the ideal one."""
    for n, to in enumerate(receivers):
        fabric = fabric | workload("incast", f"w{n}", from_=[0], to=to, size=size, start=f"{n}ms")
    rows = play(lab, fabric).rows("flows.csv")
    assert [row["fct_us"] for row in rows] == [row["ideal_us"] for row in rows]
    return [float(row["fct_us"]) for row in rows]


def over(links, delays_us=None):
    """A WRITE of 1,000 bytes and its ACK, at 100 Gb/s."""
    return 2 * (delays_us or links) + links * (1098 + 86) / 12_500


def test_a_rail_joins_like_gpus_and_nvlink_those_of_a_server(lab):
    fabric = rail(4, 2, servers_per_leaf=2, nvlink_rate="800Gbps", nvlink_delay="100ns")
    assert lone_flows(lab, fabric, 1, 2, 3, 4) == pytest.approx([0.21, over(2), over(4), over(4)])


@pytest.mark.parametrize("flows", ["0,1\n0,2\n0,3", "1,0\n2,0\n3,0"], ids=["out", "in"])
def test_nvlink_has_one_rate_for_each_gpu_and_no_frames(lab, flows):
    lab.write("f.csv", "src,dst,bytes,start_us\n" + "".join(f"{pair},1000000,0\n" for pair in flows.split()))
    result = play(lab, rail(1, 4, nvlink_rate="800Gbps") | workload("flows", file="f.csv"))
    assert sorted(column(result, "fct_us")) == pytest.approx([10.1, 20.1, 30.1])
    assert (figures(result)["nvlink_bytes"], result.summary["rnic"]["received_bytes"]) == (3_000_000, 0)


def test_a_simai_file(lab):
    assert lone_flows(lab, from_text(lab, SIMAI), 1, 3, 4) == pytest.approx([0.41, over(2), over(4)])


def test_an_htsim_file(lab):
    fabric = from_text(lab, HTSIM)
    assert lone_flows(lab, fabric, 1, 2, 7) == pytest.approx([over(2, 2.2), over(4, 6.4), over(6, 12.4)])
    assert 'read as "htsim": 8 hosts, 10 switches, 24 links' in play(
        lab, fabric | workload("permutation"), "--check").process.stdout


@pytest.mark.parametrize("text, cause", [
    (HTSIM.replace("radix_down 4", "radix_down 2"), "net.txt:21: a switch of tier 2 has 4 links down"),
    (HTSIM.replace("Podsize 4", "Podsize 3"), "Nodes / Podsize must be whole"),
    (HTSIM.replace("bundle", "bundel"), "net.txt:22: expected"),
    (HTSIM.replace("downlink_latency_ns 3000", ""), "tier 2 has no downlink_latency_ns"),
    (SIMAI.replace("\n3 8 ", "\n3 6 "), "net.txt:12: NVSwitch 6 can only be linked to the GPUs of one server"),
    (SIMAI.replace("5 9 400", "5 9 200"), "all have NVLink of one rate, which is not so for node 5"),
    (DUAL.replace("1 4 ", "0 6 "), "net.txt:5: host 0 can have one link each to two switches"),
], ids=["radix", "pods", "key", "latency", "nvswitch", "nvlink", "three links"])
def test_a_bad_file_gets_its_place_and_cause(lab, text, cause):
    assert cause in refusal(lab, from_text(lab, text) | workload("permutation"))


@pytest.mark.parametrize("case, fct_us", [("gpu-server-topology", 2.04736), ("dual-homed-host", 4.75776)])
def test_the_reported_cases(lab, test_data, case, fct_us):
    assert column(run(lab, test_data / "cases" / case / "scenario.toml"), "fct_us") == [fct_us]


def test_the_reported_server_has_nvlink(lab, test_data):
    result = run(lab, test_data / "cases/gpu-server-topology/scenario.toml", "--set", "workload.w.to=1")
    assert figures(result)["nvlink_bytes"] == 1000
    assert column(result, "fct_us") == pytest.approx([0.1 + 8 / 2880], abs=1e-4)


def test_every_sample_carries_a_permutation(lab, test_data):
    for file in [*test_data.glob("traces/htsim-topo/*"), *test_data.glob("traces/simai-topo/*")]:
        found = figures(play(lab, table("topology", kind="file", file=str(file)) | workload("permutation", size=1000)))
        assert found["completed"] in (8, 16, 32, 128, 1024), file


@pytest.mark.parametrize("to", [1, 2], ids=["same leaves", "other leaves"])
@pytest.mark.parametrize("qps, ports", [(1, 1), (8, 2)])
def test_each_qp_takes_one_of_two_ports(lab, to, qps, ports):
    scenario = from_text(lab, DUAL) | workload("stream", from_=0, to=to, size="1MiB", count=16, qps=qps)
    result = play(lab, scenario | {"payload": "verified"})
    found = figures(result)
    assert found["corrupt_bytes"] == 0
    assert found["completion_us"] == pytest.approx(found["bytes"] / ONE_WAY / ports, rel=0.03)
    assert len([port for port in busy_ports(result) if port.endswith(f":host{to}")]) == ports


@pytest.mark.parametrize("scheme", SCHEMES)
def test_two_links_under_every_scheme(lab, scheme):
    scenario = from_text(lab, DUAL) | SCHEMES[scheme] | workload("allreduce", size="1MB", qps=2)
    found = figures(play(lab, scenario | {"payload": "verified"}))
    assert (found["bytes"], found["corrupt_bytes"]) == (6_000_000, 0)


def test_two_links_live(lab):
    scenario = from_text(lab, DUAL.replace("00Gbps", "Gbps")) | workload("allreduce", size="1MB", qps=2)
    assert figures(play_live(lab, scenario))["corrupt_bytes"] == 0


def four_flows_with_fault(lab, status, **fault):
    lab.write("f.csv", "src,dst,bytes,start_us\n" + f"0,2,{MIB},0\n" * 4)
    scenario = from_text(lab, DUAL) | workload("flows", file="f.csv")
    return play(lab, scenario | table("fault.f", from_="host0", **fault), status=status)


@pytest.mark.parametrize("leaf", ["leaf0", "leaf1"])
def test_a_cut_link_fails_only_the_qps_of_its_port(lab, leaf):
    result = four_flows_with_fault(lab, 1, kind="down", to=leaf, at="20us")
    assert sorted(row["status"] for row in result.rows("flows.csv")) == ["failed", "failed", "ok", "ok"]


@pytest.mark.parametrize("leaf", ["leaf0", "leaf1"])
def test_a_slow_link_slows_only_the_qps_of_its_port(lab, leaf):
    result = four_flows_with_fault(lab, 0, kind="rate", to=leaf, rate="25Gbps")
    expected = [2 * MIB / ONE_WAY * slower + 8 for slower in (1, 1, 4, 4)]
    assert sorted(column(result, "fct_us")) == pytest.approx(expected, rel=0.05)
