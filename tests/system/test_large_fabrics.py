"""Threads, memory and progress under the virtual clock."""
import re
import signal

import pytest

from harness import ROOT, SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import Run, leaf_spine, run, star, table, workload

pytestmark = pytest.mark.patient

ELIDED = {"payload": "elided"}
KIB = 1024


def files_of(result):
    return {file.name: file.read_bytes() for file in result.folder.iterdir()
            if file.is_file() and file.name != "timing.json"}


@pytest.mark.lcores
@pytest.mark.parametrize("name", ["faults", "spraying", "all-together"])
def test_any_number_of_threads_gives_the_same_files(lab, name):
    one, *others = (run(lab, ROOT / f"configs/scenarios/{name}.toml", "--threads", threads, "--duration", "1ms",
                        name=f"on{threads}") for threads in ("1", "2", "7"))
    assert [files_of(other) == files_of(one) for other in others] == [True, True]
    assert [each.timing["threads"] for each in (one, others[0])] == [1, 2] and others[1].timing["threads"] > 2


def test_only_a_large_fabric_takes_several_threads_unasked(lab):
    small, large = (ELIDED | leaf_spine(leaves, 8, 16) | workload("permutation", size="10KB") for leaves in (2, 16))
    assert [run(lab, scenario, "--most-threads", most).timing["threads"]
            for scenario, most in ((small, "3"), (large, "3"), (large, "1"))] == [1, 3, 1]


@pytest.mark.parametrize("flags", [("--threads", "0"), ("--threads", "257"), ("--threads", "2", "--clock", "live")])
def test_bad_threads_are_refused(lab, flags):
    assert "--threads" in run(lab, ROOT / "configs/scenarios/incast.toml", *flags, status=2).process.stderr


def test_packets_that_flow_one_way_between_threads_are_used_again(lab):
    scenario = star(2) | workload("stream", from_=0, to=1, size="1MiB", count=300, verify=False)
    assert run(lab, scenario, "--threads", "3").timing["peak_memory_bytes"] < 100 << 20


def test_flows_that_wait_their_turn_take_little_memory_and_keep_the_link_full(lab):
    def burst(count):
        file = lab.write("flows.csv", "src,dst,bytes,start_us\n" + f"0,1,{KIB},0\n" * count)
        return run(lab, ELIDED | star(2) | workload("flows", file=str(file)))

    few = burst(100_000).timing["peak_memory_bytes"]
    many = burst(300_000)
    assert (many.timing["peak_memory_bytes"] - few) / 200_000 < 400
    flows = many.rows("flows.csv")
    assert {float(flow["start_us"]) for flow in flows} == {0} and many.summary["workloads"]["w"]["late"] == 0
    frame_us = 1122 * 8 / 100_000
    assert max(float(flow["fct_us"]) for flow in flows) == pytest.approx(300_001 * frame_us + 4, abs=0.1)


def test_an_idle_qp_takes_under_2_kib(lab):
    few, many = (run(lab, ELIDED | star(2) | workload("stream", from_=0, to=1, size=KIB, count=1, qps=qps))
                 .timing["peak_memory_bytes"] for qps in (10_000, 60_000))
    assert (many - few) / (2 * 50_000) < 2 * KIB


def test_a_run_that_cannot_fit_says_so_at_its_start(lab):
    file = lab.write("big.toml", as_toml(ELIDED | leaf_spine(64, 16, 16) | workload("alltoall", size="1GiB")))
    refused = lab.run("prlimit", f"--data={2 << 30}", SPINDRIFT, "run", file, status=2)
    assert re.search(r"at least 3\.\d+ GB of memory, .* 1047552 connections .*ulimit\) is 2\.15 GB", refused.stderr)
    assert not (lab.folder / "out").exists()


def test_memory_follows_the_links_and_not_the_square_of_the_leaves(lab):
    scenario = ELIDED | leaf_spine(4000, 4, 1) | workload("stream", from_=0, to=300, count=1, size=KIB)
    cut = table("fault.cut", kind="down", from_="leaf300", to="spine0")
    assert run(lab, scenario | cut).timing["peak_memory_bytes"] < 400 << 20


@pytest.mark.parametrize("end, planned", [({"duration": "1s", "start": "9s"}, "at 9([0-9.]+) ms"),
                                          ({"count": 10_000, "size": "1MB", "duration": "100s"},
                                           "([0-9]+)[0-9][.][0-9] MB")])
def test_progress_gives_the_share_done_and_the_time_left(lab, end, planned):
    result = Run(lab, star(2) | workload("stream", from_=0, to=1, **end))
    result.process.wait_for_output(r"acknowledged; [1-9]\d?%, about \d+ (s|min) left")
    result.process.stop(signal.SIGINT)
    line = re.findall(".* left", result.process.stderr)[-1]
    assert int(re.search(r"(\d+)%", line)[1]) == pytest.approx(float(re.search(planned, line)[1]) / 10, abs=1.1)


def test_the_series_of_a_huge_fabric_keeps_the_ports_that_queued(lab):
    scenario = ELIDED | leaf_spine(140, 8, 60) | workload("permutation", size=KIB)
    result = run(lab, scenario | workload("incast", name="hot", from_=list(range(20)), to=8399, size="50KB"))
    ports = {row["name"] for row in result.rows("series.csv") if row["kind"] != "workload"}
    assert len(ports) == 4096 and "leaf139:host8399" in ports


def test_peak_memory_leaves_out_the_parent_process(lab):
    ballast = b"x" * (200 << 20)
    assert run(lab, ROOT / "configs/scenarios/incast.toml").timing["peak_memory_bytes"] < len(ballast) / 2


def test_small_flows_do_not_wait_behind_large_ones(lab):
    file = lab.write("flows.csv", "src,dst,bytes,start_us\n" + "0,1,200000,0\n" * 299 + f"0,1,{KIB},0\n")
    flows = run(lab, ELIDED | star(2) | workload("flows", file=str(file))).rows("flows.csv")
    assert [float(flow["fct_us"]) < 300 * 0.09 + 4.2 for flow in flows if flow["bytes"] == str(KIB)] == [True]


def test_bursts_at_different_times_do_not_add_up_to_a_refusal(lab):
    rows = "".join(f"{host},{host + 1},2000,{host * 100}\n" * 500 for host in range(200))
    flows = lab.write("flows.csv", "src,dst,bytes,start_us\n" + rows)
    file = lab.write("bursts.toml", as_toml(ELIDED | star(201) | workload("flows", file=str(flows))))
    assert "OK after" in lab.run("prlimit", "--data=300000000", SPINDRIFT, "run", file, "--threads", "1").stdout
