"""Tenants in configs and in results, and their weights between real processes."""
import csv

import pytest

from harness import RNIC, SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import run, star, table, workload
from harness.topology import SUBNETS, host, stream
from system.rack import PATIENT

SUBNET = SUBNETS[4][0]
PALOS = {"rnic.scheduler": "palos", "tenant.research.weight": 2}
SCENARIO = star(4) | workload("stream", "bulk", from_=0, to=1, count=10)
DAEMON = host("net_null0", SUBNET, 10) | stream(SUBNET.host(11), count=10)


def change(**keys):
    return table("change.c", at="1ms", **keys)


@pytest.fixture(params=["scenario", "daemon"])
def check(request, lab):
    """Gives what `--check` prints for these settings."""
    def transcript(settings, status):
        base, command = (DAEMON, [RNIC, "--config"]) if request.param == "daemon" else (SCENARIO, [SPINDRIFT, "run"])
        return lab.run(*command, lab.write("c.toml", as_toml(base | settings)), "--check", status=status).transcript()
    return transcript


def test_bad_policies_are_refused(check):
    for weight in (0, -1, 1001, 2**32 + 1):
        for key, rest in [("tenant.research.weight", {}), ("workload.bulk.weight", {}),
                          ("change.c.weight", change(tenant="research"))]:
            assert f"{key}: expected an integer from 1 to 1000" in check(PALOS | rest | {key: weight}, 2)
    for settings, message in [
        ({"workload.bulk.tenant": "reserch"}, 'did you mean "research"?'),
        (change(tenant="sales", weight=2), 'it can be "default" or "research"'),
        (change(workload="bluk", weight=2), 'did you mean "bulk"?'),
        (change(weight=2), "either `tenant` or `workload`"),
        (change(tenant="research", workload="bulk", weight=2), "either `tenant` or `workload`"),
        (change(tenant="research"), "it changes nothing"),
        (change(tenant="research", latency_sensitive=True), "but not a tenant"),
        (change(workload="bulk", rate_limit="none"), "but not a workload"),
        (change(tenant="research", rate_limit="10Kbps"), 'at least "1Mbps", or "none"'),
        ({"tenant.research.rate_limit": "10Kbps"}, 'at least "1Mbps"'),
        ({f"tenant.t{n}.weight": 1 for n in range(1024)}, "1024"),
    ]:
        assert message in check(PALOS | settings, 2)


def test_round_robin_warns_of_what_it_ignores(check):
    assert "no effect" not in check({"tenant.research.weight": 1, "workload.bulk.tenant": "research"}, 0)
    for settings in [{"tenant.a.weight": 2}, {"tenant.a.rate_limit": "1Gbps"}, {"workload.bulk.weight": 2},
                     {"workload.bulk.latency_sensitive": True}, change(tenant="default", weight=2)]:
        assert 'has no effect unless rnic.scheduler = "palos"' in check(settings, 0)
        assert "no effect" not in check(PALOS | settings, 0)


def test_a_daemon_warns_that_it_cannot_reweight_its_peers_responses(lab):
    config = lab.write("c.toml", as_toml(DAEMON | PALOS | {"workload.bulk.op": "read"}
                                         | change(workload="bulk", weight=2)))

    assert "no effect on its READ responses" in lab.run(RNIC, "--config", config, "--check").transcript()


def test_a_run_without_tenants_has_empty_results_for_them(lab):
    result = run(lab, SCENARIO)

    assert result.summary["tenants"] == {} and result.rows("shares.csv") == []
    assert "% of bytes" not in result.process.transcript()


def test_a_tenants_goodput_covers_the_time_that_it_was_active(lab):
    def timed(name, source, start):
        return workload("stream", name, from_=source, to=source + 1, start=start, duration="1ms", tenant="research")

    result = run(lab, SCENARIO | {"tenant.research.weight": 1, "tenant.unused.weight": 1, "payload": "elided"}
                 | timed("first", 0, "1ms") | timed("overlapping", 2, "1500us") | timed("later", 0, "5ms"))

    tenants, workloads = result.summary["tenants"], result.summary["workloads"]
    assert tenants["research"]["active_us"] == pytest.approx(2500)
    assert tenants["research"]["goodput_gbps"] == pytest.approx(workloads["first"]["goodput_gbps"] * 3 / 2.5, rel=1e-3)
    assert tenants["default"]["goodput_gbps"] == workloads["bulk"]["goodput_gbps"]
    assert (tenants["unused"]["goodput_gbps"], tenants["unused"]["share"]) == (None, 0)
    assert "% of bytes" in result.process.transcript()


@pytest.mark.parametrize("kind, keys", [
    ("incast", {"to": 0}), ("permutation", {}), ("allreduce", {}), ("alltoall", {}),
    ("broadcast", {"from": 0, "algorithm": "chain"}), ("broadcast", {"from": 0, "algorithm": "multicast"})])
def test_every_kind_of_workload_obeys_its_tenant(lab, kind, keys):
    traffic = star(4) | PALOS | workload(kind, size="1MiB", tenant="research", weight=2, **keys)

    free = run(lab, traffic).summary["workloads"]["w"]
    limited = run(lab, traffic | {"tenant.research.rate_limit": "1Gbps"}).summary

    assert limited["workloads"]["w"]["completion_us"] > 4 * free["completion_us"]
    assert limited["tenants"]["research"]["measured_bytes"] == free["bytes"]


def test_the_effective_config_repeats_the_run_and_names_stay_text(lab):
    name = "=1+1,x"
    first = run(lab, SCENARIO | PALOS | {f'tenant."{name}".rate_limit': "1Gbps", "tenant.default.weight": 3}
                | table("workload.bulk", tenant=name, count=100, latency_sensitive=True, weight=7)
                | workload("stream", from_=0, to=1, duration="2ms") | change(tenant=name, rate_limit="none"))
    again = run(lab, first.folder / "config.toml", name="again")

    for file in ("summary.json", "shares.csv", "config.toml"):
        assert (again.folder / file).read_bytes() == (first.folder / file).read_bytes()
    assert {row["tenant"] for row in first.rows("shares.csv")} == {"research", "default", "'" + name}
    assert first.summary["tenants"]["default"]["weight"] == 3


def test_shares_stay_bounded_and_add_up_to_every_byte(lab):
    result = run(lab, SCENARIO | PALOS | {"payload": "elided", "series.interval": "10us"}
                 | table("workload.bulk", qps=20_000, depth=1, size=1024, count=100_000))

    rows = result.rows("shares.csv")
    assert len(rows) <= 300_000
    assert max(int(row["qp"]) for row in rows if row["kind"] == "qp") == 16383
    samples = [(float(row["time_us"]), float(row["goodput_gbps"])) for row in rows if row["tenant"] == "default"
               and row["kind"] == "tenant"]
    assert 8 <= len(samples) <= 16
    bits = sum((end - begin) * gbps * 1e3 for (begin, _), (end, gbps) in zip([(0, 0), *samples], samples))
    assert bits / 8 == pytest.approx(100_000 * 1024, rel=1e-4)


@pytest.mark.parametrize("op", ["write", "read"])
def test_weights_hold_between_real_processes(lab, op):
    link, weights = lab.memif(), {"a": 1, "b": 2, "c": 4}
    both = {"rnic.scheduler": "palos", "port.eth0.rate": "100Mbps",
            **{f"tenant.{name}.weight": weight for name, weight in weights.items()}}
    traffic = {}
    for name, qps, size in [("a", 8, "256KiB"), ("b", 4, "16KiB"), ("c", 4, "64KiB")]:
        traffic |= stream(SUBNET.host(11), name, tenant=name, op=op, qps=qps, size=size, depth=16, start="500ms",
                          duration="3s")
    receiver = lab.rnic("host1", host(link.server, SUBNET, 11) | both).wait_until_polling()

    sender = lab.rnic("host0", host(link.client, SUBNET, 10) | PATIENT | both | traffic)
    tenants = sender.finish()["tenants"]
    receiver.shut_down()

    assert [tenants[name]["share"] for name in weights] == pytest.approx([1 / 7, 2 / 7, 4 / 7], rel=0.05)
    with open(lab.folder / "out/host0/shares.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({(row["workload"], row["qp"]) for row in rows if row["kind"] == "qp"}) == 16
    assert len({row["time_us"] for row in rows}) > 5
