"""Palos against packet round-robin, at 100 Gb/s under the virtual clock."""
import pytest

from harness import ROOT
from harness.lab import Lab
from harness.scenario import run, star, table, workload

pytestmark = pytest.mark.patient

SCENARIO = ROOT / "configs/scenarios/palos.toml"
PALOS = {"payload": "elided", "rnic.scheduler": "palos", **star(3, rate="100Gbps", delay="1us")}
BASELINE = {"rnic.scheduler": "round-robin"}
WEIGHTS = {"tenant.a.weight": 1, "tenant.b.weight": 2, "tenant.c.weight": 4}
LINE_GBPS = 100 * 1024 / (1024 + 82)


def stream(name, **keys):
    return workload("stream", name, **{"from": 0, "to": 1, "size": "64KiB", "duration": "2ms", "depth": 16, **keys})


def three_tenants(**keys):
    """The lightest has the most QPs, so that round-robin would favour it."""
    return (WEIGHTS | stream("a", tenant="a", qps=8, **keys) | stream("b", tenant="b", qps=4, **keys)
            | stream("c", tenant="c", qps=4, **keys))


def goodputs(result, of="workloads"):
    return {name: figures["goodput_gbps"] for name, figures in result.summary[of].items()}


def shares(rates):
    rates = list(rates)
    return [rate / sum(rates) for rate in rates]


def between(result, begin_us, end_us, **subject):
    """The mean goodput of a tenant, or of a workload's QPs together, in the samples of shares.csv within that time."""
    rows = [row for row in result.rows("shares.csv") if begin_us < float(row["time_us"]) <= end_us]
    kind = "qp" if "workload" in subject else "tenant"
    total = sum(float(row["goodput_gbps"]) for row in rows if row.items() >= {"kind": kind, **subject}.items())
    return total / len({row["time_us"] for row in rows})


@pytest.fixture(scope="module", params=[1024, 4096], ids=lambda mtu: f"mtu{mtu}")
def shipped(request):
    """The path MTU, and the shipped scenario's runs under Palos and under the baseline."""
    with Lab() as lab:
        yield request.param, *(run(lab, SCENARIO, "--set", f"rnic.path_mtu={request.param}",
                                   "--set", f"rnic.scheduler={name}", name=name) for name in ("palos", "round-robin"))


def test_message_size_buys_no_share(shipped):
    _, palos, baseline = shipped
    names = [f"small{256 * n}" for n in range(1, 17)] + ["large"]

    assert shares(map(goodputs(palos).get, names)) == pytest.approx([1 / 17] * 17, rel=0.03)
    biased = shares(map(goodputs(baseline).get, names))
    assert biased[-1] > 1.2 / 17 and biased[0] < 0.4 / 17


def test_large_flows_add_at_most_two_mtu_times_to_a_small_message(shipped):
    mtu, palos, baseline = shipped
    mtu_time_us = (mtu + 82) * 8 / 100e3

    def added_us(result):
        figures = result.summary["workloads"]
        assert figures["probe"]["completed"] > 300 and figures["crowd"]["goodput_gbps"] > 90
        return figures["probe"]["fct_us"]["p99"] - figures["probe_alone"]["fct_us"]["p99"]

    assert 0 < added_us(palos) <= 2 * mtu_time_us < added_us(baseline)


def test_both_levels_of_weights_hold(shipped):
    _, palos, baseline = shipped
    weights = {f"t{tenant}_{qp}": tenant * qp for tenant in range(10, 26) for qp in (2, 3)}
    expected = pytest.approx(shares(weights.values()), rel=0.03)

    assert shares(map(goodputs(palos).get, weights)) == expected
    assert shares(map(goodputs(baseline).get, weights)) != expected
    tenants = goodputs(palos, "tenants")
    assert shares(tenants[f"t{n}"] for n in range(10, 26)) == pytest.approx(shares(range(10, 26)), rel=0.03)


def test_a_tenant_cannot_move_the_share_of_another(shipped):
    _, palos, baseline = shipped

    def steady_shares(result):
        return [shares(between(result, begin, begin + 800, tenant=name) for name in ("steady", "greedy"))[0]
                for begin in (100, 1100, 2100)]

    alone, with_1000_qps, reweighted = steady_shares(palos)
    assert [with_1000_qps, reweighted, 0.5] == pytest.approx([alone] * 3, rel=0.02)
    assert between(palos, 2500, 3900, workload="first") > 20 > 1 > between(palos, 1100, 1900, workload="first")
    assert steady_shares(baseline)[1] < 0.01


def test_no_goodput_is_lost_and_an_idle_share_is_used(shipped):
    _, palos, baseline = shipped
    full = between(baseline, 100, 1900, workload="lasting") + between(baseline, 100, 1900, workload="brief")

    assert goodputs(palos)["crowd"] == pytest.approx(goodputs(baseline)["crowd"], rel=0.02)
    assert [between(palos, 100, 1900, workload=name) for name in ("lasting", "brief")] == pytest.approx(
        [full / 4, full * 3 / 4], rel=0.02)
    assert between(palos, 2500, 3900, workload="lasting") == pytest.approx(full, rel=0.02)


def test_an_idle_qps_share_stays_in_its_tenant(lab):
    result = run(lab, PALOS | WEIGHTS | stream("a", tenant="a") | stream("b", tenant="b")
                 | stream("brief", tenant="b", weight=9, duration="500us"))

    assert between(result, 700, 1900, workload="b") == pytest.approx(LINE_GBPS * 2 / 3, rel=0.02)


@pytest.mark.parametrize("size, qps, depth", [(1024, 1, 512), (1024, 500, 1), (64, 500, 8), ("1MiB", 16, 2)])
def test_a_flood_of_the_latency_class_starves_nobody(lab, size, qps, depth):
    flood = stream("flood", tenant="a", size=size, qps=qps, depth=depth, latency_sensitive=True)
    probe = stream("probe", tenant="b", size=64, depth=1, latency_sensitive=True)
    result = run(lab, PALOS | WEIGHTS | flood | probe | stream("bulk", tenant="b", qps=16))

    assert shares(map(goodputs(result, "tenants").get, "ab")) == pytest.approx([1 / 3, 2 / 3], rel=0.03)
    assert result.summary["workloads"]["probe"]["slowdown"]["p99"] < 1.15
    assert result.summary["workloads"]["probe"]["completed"] > 450


def test_tenants_on_other_hosts_take_none_of_the_latency_share(lab):
    probe = stream("probe", size=64, depth=1, latency_sensitive=True)
    result = run(lab, PALOS | {"tenant.absent.weight": 1000} | probe | stream("bulk", qps=64))

    assert result.summary["workloads"]["probe"]["slowdown"]["p99"] < 1.1


@pytest.mark.parametrize("op", ["write", "read"])
def test_changes_take_effect_while_traffic_runs(lab, op):
    changes = (table("change.raise", at="1ms", tenant="a", weight=6)
               | table("change.limit", at="2ms", tenant="a", rate_limit="10Gbps")
               | table("change.lift", at="3ms", tenant="a", rate_limit="none")
               | table("change.inner", at="3ms", workload="b1", weight=3))
    keys = {"op": op, "duration": "4ms"}
    result = run(lab, PALOS | WEIGHTS | changes | stream("a", tenant="a", **keys) | stream("b1", tenant="b", **keys)
                 | stream("b2", tenant="b", **keys))

    limited = 10 / LINE_GBPS
    for phase, expected in enumerate([(1, 1, 1), (6, 1, 1), (2 * limited, 1 - limited, 1 - limited), (12, 3, 1)]):
        rates = [between(result, phase * 1000 + 100, phase * 1000 + 950, workload=name) for name in ("a", "b1", "b2")]
        assert rates == pytest.approx([LINE_GBPS * share for share in shares(expected)], rel=0.03)


def test_a_workload_can_become_latency_sensitive(lab):
    result = run(lab, PALOS | stream("probe", size=64, depth=1) | stream("bulk", qps=64)
                 | table("change.hurry", at="1ms", workload="probe", latency_sensitive=True))

    rows = [row for row in result.rows("flows.csv") if row["workload"] == "probe"]
    assert max(float(row["fct_us"]) for row in rows if float(row["start_us"]) < 1000) > 6
    assert max(float(row["fct_us"]) for row in rows if float(row["start_us"]) > 1000) < 4.5


@pytest.mark.parametrize("keys", [{}, {"size": 256, "qps": 100, "latency_sensitive": True}], ids=["bulk", "express"])
def test_a_rate_limit_holds_on_an_idle_port(lab, keys):
    result = run(lab, PALOS | {"tenant.a.rate_limit": "10Gbps"} | stream("a", tenant="a", **keys))

    assert goodputs(result, "tenants") == pytest.approx({"a": 10}, rel=0.02)


def test_what_a_limit_leaves_goes_to_the_others_by_weight(lab):
    result = run(lab, PALOS | three_tenants() | {"tenant.c.rate_limit": "20Gbps"})

    rest = LINE_GBPS - 20
    assert goodputs(result, "tenants") == pytest.approx({"a": rest / 3, "b": rest * 2 / 3, "c": 20}, rel=0.02)


def assert_one_two_four(result, rel=0.03):
    assert shares(goodputs(result, "tenants").values()) == pytest.approx([1 / 7, 2 / 7, 4 / 7], rel=rel)


def test_read_responses_are_shared_by_weight(lab):
    traffic = PALOS | three_tenants(op="read") | {"payload": "verified"}

    assert_one_two_four(run(lab, traffic))
    assert shares(goodputs(run(lab, traffic | BASELINE), "tenants").values())[0] > 0.45


@pytest.mark.parametrize("recovery", ["gbn", "nic-sr", "irn", "fasr"])
def test_weights_hold_under_loss(lab, recovery):
    loss = table("fault.flaky", kind="loss", from_="leaf0", to="host1", probability=0.001)
    result = run(lab, PALOS | three_tenants(duration="10ms") | loss
                 | {"payload": "verified", "rnic.recovery": recovery})

    assert result.summary["rnic"]["retransmitted_packets"] > 50
    assert [figures["corrupt_bytes"] for figures in result.summary["workloads"].values()] == [0] * 3
    assert_one_two_four(result)


def test_weights_hold_under_pfc_pauses(lab):
    slow = table("fault.slow", kind="rate", from_="leaf0", to="host1", rate="25Gbps")
    result = run(lab, PALOS | three_tenants(duration="10ms") | slow | {"switch.ecn.enabled": False})

    assert result.summary["switch"]["pause_frames"] > 10
    assert sum(goodputs(result).values()) == pytest.approx(LINE_GBPS / 4, rel=0.02)
    assert_one_two_four(result)


def test_what_dcqcn_holds_back_goes_to_the_others_by_weight(lab):
    slow = table("fault.slow", kind="rate", from_="leaf0", to="host2", rate="10Gbps")
    result = run(lab, PALOS | three_tenants(duration="10ms") | slow | table("workload.c", to=2, qps=1))

    a, b, c = (between(result, 4000, 9900, tenant=name) for name in "abc")
    assert result.summary["rnic"]["cnps_sent"] > 0 and 0 < c < 10
    assert b == pytest.approx(2 * a, rel=0.03)
    assert a + b + c == pytest.approx(LINE_GBPS, rel=0.03)


@pytest.mark.parametrize("unit", [1, 30, 500])
def test_only_the_ratio_of_weights_matters(lab, unit):
    light = stream("light", size="4KiB", qps=200, depth=2, weight=unit, duration="4ms")
    heavy = stream("heavy", size=512, qps=200, weight=2 * unit, duration="4ms")
    result = run(lab, PALOS | light | heavy)

    assert shares(goodputs(result).values()) == pytest.approx([1 / 3, 2 / 3], rel=0.03)


def test_a_limited_tenant_sends_in_each_of_its_priorities(lab):
    classes = table("class.upper", dscp=40, priority=5) | {"rnic.priority_weights": [1] * 8}
    result = run(lab, PALOS | classes | {"tenant.a.rate_limit": "10Gbps"} | stream("upper", tenant="a", class_="upper")
                 | stream("lower", tenant="a") | stream("other"))

    rates = goodputs(result)
    assert rates["upper"] + rates["lower"] == pytest.approx(10, rel=0.03)
    assert min(rates["upper"], rates["lower"]) > 3


def test_a_tenant_that_has_finished_takes_none_of_the_latency_share(lab):
    gone = {"tenant.gone.weight": 1000} | stream("gone", tenant="gone", size=64, count=1, latency_sensitive=True)
    probe = stream("probe", size=64, depth=1, latency_sensitive=True, start="100us")
    result = run(lab, PALOS | gone | probe | stream("bulk", qps=64))

    assert result.summary["workloads"]["probe"]["slowdown"]["p99"] < 1.1


def test_a_message_that_was_over_the_cap_goes_first_when_the_cap_allows(lab):
    probes = stream("probes", tenant="a", size=256, depth=1, qps=8, latency_sensitive=True)
    result = run(lab, PALOS | {"tenant.a.rate_limit": "1Gbps"} | probes | stream("bulk", tenant="a", weight=1000)
                 | stream("other"))

    assert result.summary["workloads"]["probes"]["completed"] > 300


def test_reads_outlast_a_long_wait_for_their_turn(lab):
    reads = stream("reads", tenant="a", op="read", size="4KiB", qps=16, depth=1, count=32, duration="10s")
    settings = PALOS | {"tenant.a.rate_limit": "1Mbps"} | reads

    assert run(lab, settings).summary["workloads"]["reads"]["completed"] == 32
    assert "wait" in run(lab, settings | {"rnic.ack_timeout": "1ms"}, "--check").process.stderr
