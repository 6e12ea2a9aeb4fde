"""Workloads that wait for others, and incasts that recur."""
from collections import defaultdict

import pytest

from harness.scenario import star, table, workload
from harness.topology import stream
from system.graphs import column, figures, play, play_live, refusal


def begin(result, name):
    return min(column(result, "start_us", name))


def end(result, name):
    return max(map(sum, zip(column(result, "start_us", name), column(result, "fct_us", name))))


def chain(lab):
    lab.write("flows.csv", "src,dst,bytes,start_us\n0,1,1000,0\n2,3,1000,20\n")
    lab.write("cdf.txt", "100 0\n2000 1\n")
    kinds = {"a": ("incast", {"to": 0}), "b": ("allreduce", {}), "c": ("stream", {"from_": 2, "to": 3, "count": 3}),
             "d": ("flows", {"file": "flows.csv"}), "e": ("training", {"tp": 2, "layers": 1, "micro_batches": 1,
                                                                       "activation_size": 9000, "gradient_size": 9000}),
             "f": ("permutation", {}), "g": ("poisson", {"cdf": "cdf.txt", "host_load": 0.3, "duration": "100us"}),
             "h": ("alltoall", {})}
    scenario = {}
    for before, (name, (kind, keys)) in zip([None, *kinds], kinds.items()):
        scenario |= workload(kind, name, **keys, **({"after": [before]} if before else {}))
    return scenario, list(zip(kinds, list(kinds)[1:]))


def test_a_chain_of_kinds_runs_in_its_order(lab):
    scenario, steps = chain(lab)
    result = play(lab, star(4) | scenario)
    for before, after in steps:
        # A training job begins by computing.
        assert -1e-6 <= begin(result, after) - end(result, before) < (105 if after == "e" else 5), after


def test_a_chain_runs_live(lab):
    scenario, steps = chain(lab)
    result = play_live(lab, star(4, rate="1Gbps") | scenario)
    for before, after in steps:
        assert begin(result, after) >= end(result, before), after


def test_start_counts_from_the_end_of_the_last(lab):
    scenario = star(6) | workload("incast", "last", from_=[4], to=5, after=["short", "long"], start="50us")
    scenario |= workload("incast", "short", from_=[0], to=1) | workload("incast", "long", from_=[2], to=3, size="1MB")
    result = play(lab, scenario)
    assert begin(result, "last") == pytest.approx(end(result, "long") + 50, abs=0.001)


def test_a_failure_is_passed_on(lab):
    scenario = star(4) | table("fault.cut", kind="down", from_="host1", to="leaf0", at="5us")
    scenario |= workload("incast", "a", from_=[0], to=1, size="1MB") | workload("incast", "free", from_=[2], to=3)
    scenario |= workload("allreduce", "b", groups=[2, 3], after=["a", "free"])
    result = play(lab, scenario | workload("incast", "c", from_=[2], to=3, after=["b"]), status=1)
    for name, awaited in (("b", "a"), ("c", "b")):
        assert figures(result, name)["completed"] == 0
        assert f'it did not begin, because "{awaited}" failed' in figures(result, name)["errors"][0]
    assert figures(result, "free")["completed"] == 1


def test_a_run_that_is_cut_short_leaves_a_follower_partial(lab):
    scenario = star(2) | workload("incast", "a", to=1, size="1GB") | workload("allreduce", "b", after=["a"])
    found = figures(play(lab, scenario, "--duration", "100us"), "b")
    assert (found["partial"], found["completed"], found["errors"]) == (True, 0, [])


@pytest.mark.parametrize("waits, cause", [
    ({"a": "a"}, "it waits for itself"), ({"d": "a", "a": "b", "b": "c", "c": "a"}, "it waits for itself"),
    ({"a": "nobody"}, '"nobody"')], ids=["itself", "circle", "unknown"])
def test_an_impossible_order_is_refused(lab, waits, cause):
    scenario = star(2)
    for name, awaited in waits.items():
        scenario |= workload("allreduce", name, after=[awaited])
    said = refusal(lab, scenario)
    assert cause in said and ".after" in said and "workload.d" not in said


def test_a_daemons_workloads_wait_for_each_other(lab):
    link = lab.memif()
    lab.rnic("server", table("port.eth0", device=link.server, address="198.18.0.11/24")).wait_until_polling()
    settings = table("port.eth0", device=link.client, address="198.18.0.10/24")
    settings |= stream("198.18.0.11", "second", count=5, after=["first"]) | stream("198.18.0.11", "first", count=50)
    results = lab.rnic("client", settings).finish()["workloads"]
    assert [(results[name]["completed"], results[name]["corrupt_bytes"]) for name in ("first", "second")] == [
        (50, 0), (5, 0)]
    rows = [line.split(",") for line in (lab.folder / "out/client/flows.csv").read_text().splitlines()]
    assert (min(float(row[4]) for row in rows if row[0] == "second")
            >= max(float(row[4]) + float(row[5]) for row in rows if row[0] == "first"))


def incasts(lab, seed=1, **keys):
    bursts = defaultdict(list)
    scenario = star(16) | workload("incast", size=1000, interval="50us", **keys) | {"seed": seed}
    for row in play(lab, scenario).rows("flows.csv"):
        bursts[float(row["start_us"])].append((int(row["src"]), int(row["dst"])))
    return bursts


def test_incasts_recur_with_a_random_fan_in(lab):
    bursts = incasts(lab, count=60, fan_in=[2, 5])
    assert sorted(bursts) == [50 * n for n in range(60)]
    assert {len(flows) for flows in bursts.values()} == {2, 3, 4, 5}
    for flows in bursts.values():
        senders, receivers = map(set, zip(*flows))
        assert (len(senders), len(receivers)) == (len(flows), 1) and not senders & receivers
    assert len({flows[0][1] for flows in bursts.values()}) > 10
    assert incasts(lab, count=60, fan_in=[2, 5]) == bursts != incasts(lab, 2, count=60, fan_in=[2, 5])


def test_a_fan_in_is_drawn_from_the_listed_senders(lab):
    bursts = incasts(lab, count=20, fan_in=2, from_=[1, 2, 3], to=0)
    assert [len(flows) for flows in bursts.values()] == [2] * 20
    assert {flow for flows in bursts.values() for flow in flows} == {(1, 0), (2, 0), (3, 0)}


@pytest.mark.parametrize("fan_in, cause", [(4, "only 3 hosts can send"), ([3, 2], "the least and the most")])
def test_an_impossible_fan_in_is_refused(lab, fan_in, cause):
    assert cause in refusal(lab, star(4) | workload("incast", to=0, fan_in=fan_in))
