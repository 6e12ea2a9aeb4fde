"""The newer congestion controls, host spraying and trimming, against arithmetic and with the five mechanisms."""
import pytest

from harness.scenario import ULTRA_ETHERNET, leaf_spine, star, table, workload
from system.transports import BOTTLENECK, CONTROLS, ELIDED, TRIMMING, averages, finish, jain, long_flows

pytestmark = pytest.mark.patient

OPS = pytest.mark.parametrize("op", ["write", "read"])
EACH_CONTROL = pytest.mark.parametrize("control", CONTROLS)


def crossing(size):
    """Each of four hosts sends to one below the other leaf, and there are four spines."""
    flows = leaf_spine(2, 4, 4)
    for n in range(4):
        flows |= workload("stream", f"f{n}", from_=n, to=4 + n, size=size, count=1)
    return flows


@OPS
@pytest.mark.parametrize("control", ["hpcc", "dctcp", "swift", "nscc"])  # TIMELY promises no fairness
def test_long_flows_that_start_apart_share_a_link(lab, control, op):
    result = finish(lab, long_flows(4, 12_000, op, stagger_us=200) | {"rnic.congestion_control": control})

    shares = list(averages(result, "goodput_gbps", 8000, 11_900).values())
    assert len(shares) == 4 and jain(shares) > 0.98, shares
    assert sum(shares) > 84
    assert result.summary["switch"]["pause_frames"] == 0


@OPS
@pytest.mark.parametrize("eta", [0.95, 0.8])
def test_hpcc_holds_its_share_of_the_link_without_a_queue(lab, op, eta):
    result = finish(lab, long_flows(4, 2000, op) | {"rnic.congestion_control": "hpcc", "rnic.hpcc.eta": eta})

    frame = 1024 + 58 + 44
    on_the_link = averages(result, "load_gbps", 500, 1900)[BOTTLENECK] * (frame + 24) / frame
    assert on_the_link == pytest.approx(100 * eta, abs=1)
    assert averages(result, "queue_bytes", 500, 1900)[BOTTLENECK] < 2 * frame


@EACH_CONTROL
def test_read_responses_are_controlled_as_writes_are(lab, control):
    def queue(scheme, op):
        result = finish(lab, long_flows(4, 2000, op) | {"rnic.congestion_control": scheme})
        return averages(result, "queue_bytes", 1000, 1900)[BOTTLENECK]

    read = queue(control, "read")
    assert read < queue("none", "read") / 3
    assert read == pytest.approx(queue(control, "write"), rel=0.25, abs=2000)


def test_reps_leaves_a_silently_failed_path_after_its_timeout(lab):
    fails_at, timeout, round_trip = 100, 70, 10
    scenario = crossing("8MB") | ELIDED | ULTRA_ETHERNET | {"rnic.receipt_timeout": f"{timeout}us"}
    scenario |= table("fault.silent", kind="loss", from_="leaf0", to="spine0", probability=1, at=f"{fails_at}us")

    def use_of_the_path(entropy):
        result = finish(lab, scenario | {"rnic.entropy": entropy}, within="50ms")
        return result.summary["rnic"], [float(row["time_us"]) for row in result.rows("series.csv")
                                        if row["name"] == "leaf0:spine0" and float(row["load_gbps"]) > 3]

    counters, used_at = use_of_the_path("reps")
    assert counters["reps_freezes"] == 4
    assert fails_at < max(used_at) <= fails_at + timeout + 3 * round_trip
    assert max(use_of_the_path("oblivious")[1]) > 1000


@OPS
@pytest.mark.parametrize("control", ["dcqcn", *CONTROLS])
def test_trimming_repairs_an_incast_without_a_timeout(lab, control, op):
    scenario = star(9) | TRIMMING | table("rnic", congestion_control=control, path_mtu=4096)
    for n in range(1, 9):
        ends = {"from": 0, "to": n} if op == "read" else {"from": n, "to": 0}
        scenario |= workload("stream", f"f{n}", op=op, size="256KiB", count=1, **ends)
    summary = finish(lab, scenario).summary

    assert [(each["bytes"], each["corrupt_bytes"]) for each in summary["workloads"].values()] == [(256 << 10, 0)] * 8
    assert summary["switch"]["trimmed"] == summary["rnic"]["trimmed_packets"] > 0
    assert (summary["rnic"]["timeouts"], summary["switch"]["drops"]["buffer_full"]) == (0, 0)


@EACH_CONTROL
def test_trimmed_headers_do_not_crowd_out_the_data(lab, control):
    """Sixteen senders' headers are together more than the link carries."""
    result = finish(lab, long_flows(16, 500) | TRIMMING | {"rnic.congestion_control": control}, within="4ms")

    assert sum(averages(result, "goodput_gbps", 200, 500).values()) > 60


@EACH_CONTROL
def test_a_large_incast_ends_although_several_switches_trim(lab, control):
    scenario = (leaf_spine(2, 2, 32) | TRIMMING | {"payload": "elided", "rnic.congestion_control": control}
                | workload("incast", to=0, size="100KB"))
    (incast,) = finish(lab, scenario, within="3ms").summary["workloads"].values()

    assert incast["bytes"] == 63 * 100_000


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_reps_does_not_freeze_on_a_failed_path(lab, seed):
    """With two spines and a short flow, all that a QP knows can lead to the one that fails."""
    scenario = (leaf_spine(2, 2, 4) | TRIMMING | workload("alltoall", size="2MiB")
                | table("rnic", congestion_control="nscc", entropy="reps", path_mtu=4096)
                | table("fault.cut", kind="down", to="spine0", at="30us")
                | {"fault.cut.from": "leaf0", "topology.reconvergence": "1s", "seed": seed})
    (alltoall,) = finish(lab, scenario).summary["workloads"].values()

    assert alltoall["completion_us"] < 1500


@pytest.mark.parametrize("balancer, recovery, acted, control", [
    *(("themis", "nic-sr", "sprayed_packets", control) for control in CONTROLS[1:]),
    *(("gemma", "gbn", "reroutes", control) for control in CONTROLS)])
def test_a_control_works_with_themis_and_gemma(lab, balancer, recovery, acted, control):
    scenario = crossing("1MB") | table("rnic", congestion_control=control, recovery=recovery)
    scenario |= table("topology.link.slow", to="spine0", rate="25Gbps") | {"switch.load_balancer": balancer}
    if balancer == "gemma":
        scenario |= {"topology.spines": 2, "switch.gemma.threshold": 4}
    summary = finish(lab, scenario).summary

    assert summary["switch"][acted] > 0 and summary["rnic"]["receipts_sent"] >= 4 * 977
    assert (summary["rnic"]["retransmitted_packets"], summary["rnic"]["timeouts"]) == (0, 0)
    assert {each["corrupt_bytes"] for each in summary["workloads"].values()} == {0}


@EACH_CONTROL
def test_fasr_resends_little_more_than_was_lost(lab, control):
    scenario = crossing("1MB") | table("rnic", congestion_control=control, recovery="fasr")
    scenario |= table("fault.f", kind="loss", from_="leaf0", to="spine*", probability=0.01, match="data")
    summary = finish(lab, scenario).summary

    lost = summary["switch"]["drops"]["fault"]
    assert 20 < lost <= summary["rnic"]["retransmitted_packets"] <= 1.2 * lost


@pytest.mark.parametrize("settings", [{"rnic.congestion_control": "hpcc"}, ULTRA_ETHERNET], ids=["hpcc", "nscc"])
def test_a_cepheus_group_falls_back_to_dcqcn(lab, settings):
    result = finish(lab, leaf_spine(2, 2, 2) | settings | workload("broadcast", from_=0, size="1MiB"))

    assert 'runs "dcqcn" on its one tree' in result.process.stderr
    broadcast = result.summary["workloads"]["w"]
    assert (broadcast["corrupt_bytes"], broadcast["fallback"]) == (0, None)
    assert result.summary["switch"]["multicast_copies"] > 0 and result.summary["rnic"]["receipts_declined"] > 0


@pytest.mark.parametrize("settings", [*({"rnic.congestion_control": each} for each in CONTROLS), ULTRA_ETHERNET],
                         ids=[*CONTROLS, "ultra-ethernet"])
def test_palos_keeps_its_shares(lab, settings):
    scenario = star(3) | ELIDED | settings | {"rnic.scheduler": "palos", "tenant.a.weight": 3, "tenant.b.weight": 1}
    scenario |= workload("stream", "a", tenant="a", from_=0, to=1, duration="1ms")
    scenario |= workload("stream", "b", tenant="b", from_=0, to=2, duration="1ms", qps=8)

    # Goodput is counted at ACKs, which come in steps of 16 packets on each QP.
    loads = averages(finish(lab, scenario), "load_gbps", 200, 990)
    a, b = loads["leaf0:host1"], loads["leaf0:host2"]
    assert a / (a + b) == pytest.approx(0.75, abs=0.01)
    assert a + b > 92
