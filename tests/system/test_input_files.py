"""The field's topology, flow and CDF files run as they are, and their flows start when they say."""
import random

import pytest

from harness import SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import run, star, table, workload

pytestmark = pytest.mark.patient

ELIDED = {"payload": "elided"}
GIB = 1 << 30


def run_flows(lab, text, *flags, scenario=None, status=0, **keys):
    lab.write("flows.txt", text)
    return run(lab, (scenario or star(4)) | workload("flows", file="flows.txt", **keys), *flags, status=status)


def column(result, name, kind=float):
    return [kind(row[name]) for row in result.rows("flows.csv")]


@pytest.mark.parametrize("text, fct_us, said", [
    ("3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 0\n3 2 100Gbps 1us 0\n4 2 25Gbps 1us 0\n", 4.18944,
     "net.txt:1: it counts 2 links, so the 2 more from line 5 on were passed over"),
    ("3 1 1 2\n2\n0 2 25000000000.0 1us 0\n1 2 25000000000 1us 0\n", 4.75776, 'read as "ns3-datacenter"'),
    ("3 1 2\n2\n0 2 100Gbps 1e-06s 0\n1 2 12.5GB/s 1e-03ms 0\n", 4.18944, 'read as "hpcc"'),
], ids=["spare links", "count of ToRs", "units of ns-3"])
def test_topologies(lab, text, fct_us, said):
    lab.write("net.txt", text)
    result = run(lab, table("topology", kind="file", file="net.txt") | workload("incast", from_=[0], to=1, size=1000))
    assert column(result, "fct_us") == [fct_us]
    assert said in result.process.stderr


def test_notes_may_end_in_an_ellipsis(lab):
    assert column(run_flows(lab, "1\n0 1 3 100 1000 2\n\nEach row is a flow\nand so on\n...\n"), "fct_us") == [4.18944]


def test_flows_may_count_packets_and_stop(lab):
    result = run_flows(lab, "3\n0 3 3 500 2.0 8.0\n1 3 3 700 2.0 8.0\n2 0 3 10000000 2.0 2.0002\n")
    assert column(result, "bytes") == [500_000, 700_000, 10**10]
    assert column(result, "status", str) == ["ok", "ok", "unfinished"]
    assert result.summary["rnic"]["received_bytes"] - 1_200_000 == pytest.approx(200e-6 * 92.6e9 / 8, rel=0.03)
    assert 'read as "ns3-rdma"' in result.process.stderr


def check_cdf(lab, text, *flags, status=0):
    lab.write("cdf.txt", text)
    scenario = star(4) | workload("poisson", cdf="cdf.txt", host_load=0.3, duration="1ms")
    process = lab.run(SPINDRIFT, "run", lab.write("s.toml", as_toml(scenario)), "--check", *flags, status=status)
    return process.stderr if status else process.stdout


@pytest.mark.parametrize("header, unit", [
    ("Flow size (KBytes),CDF", 1000), ("size_kbytes,cdf", 1000), ("Flow size (kilobytes),CDF", 1000),
    ("KB,F(x)", 1000), ("Flow Size (KB) CDF", 1000), ("# size_KB cdf", 1000), ("sizeInKB,cdf", 1000),
    ("kBytes,cdf", 1000), ("Sizes in KiB\nsize,cdf", 1024), ("size (MBytes),cdf", 10**6), ("size (bits),CDF", 1 / 8),
    ("size (Kbit),CDF", 125), ("packet size,cdf", 1), ("A mean of 2 MB", 1), ("# converted from KB to bytes", 1)])
def test_a_cdfs_unit_applies(lab, header, unit):
    rows = "8,0\n80,1\n" if "," in header else "8 0\n80 1\n"
    assert f"sizes from {8 * unit:.0f} to {80 * unit:.0f} bytes" in check_cdf(lab, f"{header}\n{rows}")


@pytest.mark.parametrize("text, said", [("cdf,kbytes\n0,1\n1,300\n", "from 1000 to 300000 bytes"),
                                        ("100.6 0\n200.125 0.5\n3000.25 1\n", "from 101 to 3000 bytes")])
def test_a_cdfs_sizes(lab, text, said):
    assert said in check_cdf(lab, text)


@pytest.mark.parametrize("text, cause", [
    ("150 1 0\n500000 1 1\n", 'fits both "pfabric"'), ("70 1 0\n150 1 1\n", 'fits both "pfabric"'),
    ("size_pkt,cdf\n1,0\n300,1\n", 'fits both "pfabric"'), ("size (cells),cdf\n1,0\n300,1\n", '"cells" leaves'),
    ("thousands of bytes,cdf\n1,0\n300,1\n", "cdf.txt:1:"), ("1.500 0\n3000 1\n", "a whole number"),
    ("0,10\n0.5,50\n1,100\n", "if the share comes first")])
def test_a_cdf_whose_sizes_are_unclear_is_refused(lab, text, cause):
    assert cause in check_cdf(lab, text, status=2)


@pytest.mark.parametrize("text, cause", [
    ("src;dst;bytes;start_us\n0;1;100;1.500\n", "its point may stand between thousands"),
    ("src,dst,kbytes,start_us\n0,1,100,0\n", "lacks bytes"),
    ("src,dst,bytes (KB),start_us\n0,1,100,0\n", "lacks bytes"),
    ("1\nsrc dst priority size_KB start\n0 1 3 100 0\n", "lacks bytes"),
    ("1\nsrc dst priority bytes start_ms\n0 1 3 100 0\n", "lacks start_us")])
def test_flows_in_unclear_units_are_refused(lab, text, cause):
    assert cause in run_flows(lab, text, status=2).process.stderr


def test_a_key_chooses_between_two_dialects(lab):
    assert 'format = "hpcc" or "ns3-rdma"' in run_flows(lab, "1\n0 1 3 500 2 8\n", status=2).process.stderr
    assert column(run_flows(lab, "1\n0 1 3 500 2 8\n", format="ns3-rdma"), "bytes") == [500_000]
    assert 'read as "ns3-rdma"' in lab.run(SPINDRIFT, "run", "fabric.toml", "--check").stdout


@pytest.mark.parametrize("text", ["7300.0\n2920 0\n5840 0.5\n14600 1.0\n", "2 1 0\n4 1 0.5\n10 1 1\n",
                                  "cdf,note,bytes\n0,a,2920\n0.5,b,5840\n1,c,14600\n"], ids=["homa", "pfabric", "csv"])
def test_cdfs(lab, text):
    def flows(cdf):
        lab.write("cdf.txt", cdf)
        return run(lab, star(4) | ELIDED | workload("poisson", cdf="cdf.txt", host_load=0.3, duration="200us"))

    plain = flows("2920 0\n5840 50\n14600 100\n").rows("flows.csv")
    result = flows(text)
    assert len(plain) > 300 and result.rows("flows.csv") == plain
    assert "sizes from 2920 to 14600 bytes, with a mean of 7300" in result.process.stderr


@pytest.mark.parametrize("payload, size", [("elided", 10**12), ("verified", 10**12), ("elided", 10**18)])
def test_a_flow_may_last_as_long_as_the_run(lab, payload, size):
    result = run_flows(lab, f"1\n0 1 3 100 {size} 0.5\n", "--duration", "1ms", scenario=star(4) | {"payload": payload})
    assert (column(result, "bytes", int), column(result, "status", str)) == ([size], ["unfinished"])
    assert result.summary["rnic"]["received_bytes"] == pytest.approx(11.55e6, rel=0.01)
    assert "PARTIAL" in result.process.stdout


def test_a_flow_of_several_writes_is_verified_without_a_gap_and_in_little_memory(lab):
    size = 4 * GIB + 1001
    result = run(lab, star(2) | workload("incast", to=1, size=size) | {"rnic.path_mtu": 4096})
    figures = result.summary["workloads"]["w"]
    assert (figures["completed"], figures["bytes"], figures["corrupt_bytes"]) == (1, size, 0)
    assert result.summary["rnic"]["received_bytes"] == size
    assert column(result, "fct_us") == pytest.approx(column(result, "ideal_us"), abs=0.01)
    assert result.timing["peak_memory_bytes"] < GIB / 4


@pytest.mark.parametrize("connect, lead_us", [("out-of-band", 0), ("cm", 20_000)])
def test_every_flow_starts_at_its_time(lab, connect, lead_us):
    draw = random.Random(1)
    rows = [(0, 1, 0), (2, 3, 4.2), (2, 3, 5.1), (2, 3, 100), (0, 1, 19_999.5)]
    rows += [(host, 0, round(draw.uniform(3, 9), 3)) for host in range(4, 16) for _ in range(8)]
    text = "src,dst,bytes,start_us\n" + "".join(f"{source},{to},1000,{start}\n" for source, to, start in rows)
    result = run_flows(lab, text, scenario=star(16) | {"connect": connect})
    assert column(result, "start_us") == pytest.approx(sorted(lead_us + row[2] for row in rows), abs=1e-6)


def test_poisson_arrivals_do_not_depend_on_how_qps_are_connected(lab):
    lab.write("cdf.txt", "100 0\n2000 1\n")
    scenario = ELIDED | workload("poisson", cdf="cdf.txt", host_load=0.1, start="30ms", duration="20us")
    starts = [column(run(lab, scenario | star(16, delay=delay) | {"connect": connect}), "start_us")
              for delay, connect in [("1us", "out-of-band"), ("70ns", "out-of-band"), ("1us", "cm")]]
    assert len(starts[0]) > 300 and starts[0] == starts[1] == starts[2]


def test_flow_files_keep_their_relative_timing_and_cause_no_wait(lab):
    lab.write("later.txt", "1\n2 3 3 1000 2.00005\n")
    lab.write("first.csv", "src,dst,bytes,start_us\n0,1,1000,2000000\n0,1,1000,2000020\n")
    scenario = star(4) | workload("flows", "a", file="later.txt") | workload("flows", "b", file="first.csv")
    result = run(lab, scenario | workload("flows", "c", file="later.txt", start="7us"))
    assert column(result, "start_us") == [50, 0, 20, 57]
    assert max(float(row["time_us"]) for row in result.rows("series.csv")) < 200
