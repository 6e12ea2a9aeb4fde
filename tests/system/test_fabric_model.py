"""The fabric against arithmetic and against ns-3. The virtual clock makes every figure here exact and repeatable."""
import pytest

from harness import ROOT
from harness.own_flows import own_storage
from harness.scenario import AS_IN_NS3, leaf_spine, ns3_reference, run, star, table, workload

pytestmark = pytest.mark.patient

FRAMING = 14 + 20 + 8 + 12 + 4 + 4 + 8 + 12  # Ethernet, IPv4, UDP, BTH, ICRC, FCS, preamble and gap
RETH, ACK = 16, FRAMING + 4


def us(link_bytes, gbps=100):
    return link_bytes * 8 / gbps / 1000


def write_bytes(size):
    return size + -size % 4 + -(-size // 1024) * FRAMING + RETH


def dropped(summary):
    drops = [*summary["switch"]["drops"].items(), *summary["rnic"]["drops"].items()]
    return {reason: count for reason, count in drops if count}


@pytest.mark.parametrize("size, expected_us", [
    (1000, 4 * us(write_bytes(1000)) + 4 * us(ACK) + 8),
    # The first packet is the longest, so each of the three later hops lags by its time.
    (10_000_000, us(write_bytes(10_000_000)) + 3 * us(write_bytes(1024)) + 4 * us(ACK) + 8),
])
def test_an_idle_fabric_takes_the_time_of_real_framing(lab, size, expected_us):
    result = run(lab, leaf_spine(2, 2, 1) | workload("stream", from_=0, to=1, size=size, count=1))
    assert result.summary["workloads"]["w"]["fct_us"]["max"] == pytest.approx(expected_us, abs=1e-6)
    assert float(result.rows("flows.csv")[0]["ideal_us"]) == pytest.approx(expected_us, abs=1e-3)


@pytest.mark.parametrize("op", ["write", "send", "read"])
@pytest.mark.parametrize("size", [0, 1025, 300_001])
def test_the_ideal_time_of_one_path_is_what_the_engines_take_at_mixed_rates(lab, op, size):
    scenario = leaf_spine(2, 1, 1, host_rate="40Gbps", fabric_rate="25Gbps", host_delay="300ns")
    scenario |= {"switch.ecn.enabled": False}
    result = run(lab, scenario | workload("stream", from_=0, to=1, size=size, count=1, op=op))
    assert result.summary["workloads"]["w"]["slowdown"]["max"] == pytest.approx(1, abs=1e-6)


INCAST_16 = AS_IN_NS3 | leaf_spine(8, 8, 16) | workload("incast", from_=list(range(0, 112, 7)), to=127, size="1MB")


def test_pfc_alone_keeps_the_bottleneck_of_incast_16_busy(lab):
    summary = run(lab, INCAST_16 | {"switch.ecn.enabled": False}).summary
    assert dropped(summary) == {} and summary["switch"]["pause_frames"] > 0
    assert summary["workloads"]["w"]["completion_us"] == pytest.approx(16 * us(write_bytes(1_000_000)), rel=0.01)


@pytest.mark.parametrize("topology", [leaf_spine(8, 8, 16), star(128)], ids=["leaf-spine", "star"])
def test_a_127_to_1_incast_drops_nothing(lab, topology):
    summary = run(lab, topology | {"payload": "elided", "switch.ecn.enabled": False, "switch.buffer": "9MiB"}
                  | workload("incast", from_=list(range(127)), to=127, size="1MB")).summary
    assert dropped(summary) == {} and summary["switch"]["pause_frames"] > 0
    assert summary["rnic"]["retransmitted_packets"] == 0


@pytest.mark.parametrize("preset", ["mellanox", "hpcc", "conweave"])
def test_long_dcqcn_flows_share_a_port_fairly(lab, preset):
    scenario = star(9) | {"payload": "elided", "rnic.dcqcn.preset": preset}
    for host in range(8):
        scenario |= workload("stream", f"w{host}", from_=host, to=8, size="1MiB", duration="50ms")
    summary = run(lab, scenario).summary
    rates = [result["goodput_gbps"] for result in summary["workloads"].values()]
    assert sum(rates) ** 2 / (8 * sum(rate ** 2 for rate in rates)) >= 0.95
    assert summary["rnic"]["cnps_sent"] > 0 and dropped(summary) == {}


def test_storage_50_has_the_mean_slowdown_of_ns3(lab, test_data):
    result = run(lab, ns3_reference(test_data, "storage_50")).summary["workloads"]["w"]
    assert result["completed"] == 19352
    assert result["slowdown"]["mean"] == pytest.approx(1.657, rel=0.1)


@pytest.mark.parametrize("balancer, theirs", [("ecmp", 1.566), ("letflow", 1.551), ("conga", 1.478),
                                              ("conweave", 1.366)])
def test_own_storage_has_the_mean_slowdown_of_ns3(lab, balancer, theirs):
    result = run(lab, own_storage(lab) | {"switch.load_balancer": balancer}).summary["workloads"]["w"]
    assert (result["completed"], result["bytes"]) == (21_151, 755_850_619), "these are not the flows that ns-3 ran"
    assert result["slowdown"]["mean"] == pytest.approx(theirs, rel=0.1)


def test_like_only_changes_defaults(lab):
    def keys(settings):
        return run(lab, INCAST_16 | settings, "--check").process.stdout

    assert all(line in keys({}) for line in ("ack_dscp = 48", 'cnp_interval = "0s"', 'ack_timeout = "4ms"'))
    own = keys({"rnic.ack_dscp": 40, "rnic.dcqcn.cnp_interval": "2us", "rnic.ack_timeout": "1ms"})
    assert all(line in own for line in ("ack_dscp = 40", 'cnp_interval = "2us"', 'ack_timeout = "1ms"'))


def test_incast_16_under_dcqcn_ends_when_it_does_in_ns3(lab):
    result = run(lab, INCAST_16).summary["workloads"]["w"]
    assert result["completion_us"] == pytest.approx(2285, rel=0.1)


@pytest.mark.parametrize("weights, share", [([], 1), ([0, 0, 0, 1, 3, 0, 0, 0], 0.75)], ids=["strict", "weighted"])
def test_priorities_share_a_port_as_they_are_set(lab, weights, share):
    scenario = star(3) | table("class.gold", dscp=32, priority=4) | {
        "switch.priority_weights": weights, "switch.ecn.enabled": False, "payload": "elided"}
    scenario |= workload("stream", "gold", from_=0, to=2, size="1MiB", duration="2ms", class_="gold")
    scenario |= workload("stream", "plain", from_=1, to=2, size="1MiB", duration="2ms")
    rates = {name: result["goodput_gbps"] for name, result in run(lab, scenario).summary["workloads"].items()}
    assert rates["gold"] / sum(rates.values()) == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("delay", ["0.7us", "50us"])
def test_results_do_not_depend_on_when_the_fabric_is_looked_at(lab, delay):
    scenario = {"payload": "elided", **leaf_spine(2, 2, 4, delay=delay),
                **workload("poisson", cdf=str(ROOT / "configs/cdf/storage.txt"), host_load=0.6, duration="300us")}
    runs = [run(lab, scenario | {"series.interval": interval}, name=interval) for interval in ("10us", "3.3us")]

    assert runs[0].rows("flows.csv") == runs[1].rows("flows.csv")
    assert runs[0].summary["workloads"]["w"]["late"] == 0
