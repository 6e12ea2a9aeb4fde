"""Every recovery scheme in the real programs. The virtual clock makes the figures here exact and repeatable."""
import csv
import struct

import pytest

from harness import ROOT, SPINDRIFT
from harness.frames import read_capture
from harness.scenario import leaf_spine, run, star, table, workload
from system.judges import assert_icrcs_are_valid, assert_tshark_accepts, dissect
from system.rack import KIB, Rack, loss

SCENARIO = ROOT / "configs/scenarios/fasr.toml"
SCHEMES = {"gbn": {"rnic.recovery": "gbn"}, "nic-sr": {"rnic.recovery": "nic-sr"}, "irn": {"rnic.recovery": "irn"},
           "srnic": {"rnic.recovery": "irn", "rnic.irn.bitmaps": "host"}, "fasr": {"rnic.recovery": "fasr"}}
OPERATIONS = pytest.mark.parametrize("op", ["write", "send", "read"])
LOSSY_PAIR = star(2) | table("fault.flaky", kind="loss", from_="leaf0", to="host*", probability=0.02)
FASR = SCHEMES["fasr"]
SEQUENCE_NAK = "infiniband.aeth.syndrome == 0x60"


def run_shipped(lab, name, settings):
    flags = (word for key, value in settings.items() for word in ("--set", f"{key}={value}"))
    return run(lab, SCENARIO, *flags, name=name).summary


def lost_on_the_way_to(summary, host):
    return summary["nodes"]["leaf0"]["ports"][host]["device"]["fault_drops"]


def assert_verified(summary, count, size):
    result = summary["workloads"]["w"]
    assert (result["completed"], result["bytes"], result["corrupt_bytes"]) == (count, count * size, 0)


@pytest.mark.parametrize("qps, size, share", [(1, "1MiB", 0.95), (16, "1MiB", 0.95), (5120, "8KiB", 0.92)])
def test_fasr_keeps_its_goodput_at_one_percent_loss(lab, qps, size, share):
    traffic = table("workload.bulk", qps=qps, size=size)
    clean = run_shipped(lab, "clean", traffic | {"fault.flaky.probability": 0})
    lossy = run_shipped(lab, "lossy", traffic)

    assert clean["workloads"]["bulk"]["goodput_gbps"] > 90
    assert lossy["workloads"]["bulk"]["goodput_gbps"] >= share * clean["workloads"]["bulk"]["goodput_gbps"]
    # host0 sends nothing but data, so lost ACKs are no part of this count.
    sender, data_lost = lossy["nodes"]["host0"], lost_on_the_way_to(lossy, "host1")
    assert sender["tx_packets"] == sender["data_packets"]
    assert data_lost == pytest.approx(0.01 * sender["data_packets"], rel=0.1)
    assert lost_on_the_way_to(lossy, "host0") > 0
    assert data_lost <= lossy["rnic"]["retransmitted_packets"] <= 1.2 * data_lost
    assert lossy["rnic"]["recovery_pool_exhausted"] < 0.01 * data_lost


def test_fasr_needs_few_bytes_a_qp_and_its_pools_do_not_grow(lab):
    def state(recovery, qps):
        settings = {"rnic.recovery": recovery, **table("workload.bulk", qps=qps, duration="100us")}
        return run_shipped(lab, f"{recovery}{qps}", settings)["rnic"]["recovery_state_bytes"]

    one, many = state("fasr", 1), state("fasr", 5120)

    assert many <= 8 * 5120
    assert many - one == 4 * 5119, "a QP adds its index and its flags, two bytes each, and nothing to the pools"
    assert state("irn", 5120) == 5120 * state("irn", 1) > many


def test_compare_reports_the_costs_of_recovery(lab):
    lab.run(SPINDRIFT, "compare", SCENARIO, "--set", "workload.bulk.qps=64", "--set", "workload.bulk.duration=1ms",
            "--set", "rnic.fasr.records=1", "--vary", "rnic.on_chip_memory=4GiB,8KiB", "--out", "sweep")

    with open(lab.folder / "sweep/compare.csv", newline="") as file:
        roomy, tight = csv.DictReader(file)
    assert int(roomy["run_pcie_misses"]) == 0 < int(tight["run_pcie_misses"])
    assert float(tight["goodput_gbps"]) < float(roomy["goodput_gbps"])
    assert int(roomy["run_recovery_pool_exhausted"]) > 0 and int(roomy["run_recovery_state_bytes"]) > 0
    assert (lab.folder / "sweep" / roomy["folder"] / "summary.json").exists()


@OPERATIONS
@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_byte_arrives_under_every_scheme(lab, scheme, op):
    traffic = workload("stream", from_=0, to=1, op=op, size=50_001, count=60, qps=3)

    summary = run(lab, LOSSY_PAIR | SCHEMES[scheme] | traffic).summary

    assert_verified(summary, 60, 50_001)
    counters = summary["rnic"]
    assert counters["retransmitted_packets"] > 0 and counters["recovery_gaps_open"] == 0
    assert (counters["reorder_peak_bytes"] > 0) == (scheme != "gbn")
    assert (counters["pcie_misses"] > 0) == (scheme == "srnic")


@pytest.mark.parametrize("of_rnic, of_class", [("gbn", "fasr"), ("fasr", "gbn")])
def test_a_class_overrides_the_rnics_scheme(lab, of_rnic, of_class):
    scenario = LOSSY_PAIR | star(4) | {"rnic.recovery": of_rnic}
    scenario |= table("class.special", dscp=32, priority=4, recovery=of_class)
    scenario |= workload("stream", "plain", from_=0, to=1, count=20)
    scenario |= workload("stream", "classed", from_=2, to=3, count=20, class_="special")

    nodes = run(lab, scenario).summary["nodes"]

    for receiver, scheme in (("host1", of_rnic), ("host3", of_class)):
        counters = nodes[receiver]
        assert counters["naks_sent"] > 0
        assert counters["selective_naks_sent"] == (counters["naks_sent"] if scheme == "fasr" else 0)


def transfer_under_loss(lab, sender_settings, receiver_settings, op="write"):
    """Returns the counters of two RNIC processes, which have verified every byte and returned every mbuf."""
    rack = Rack(lab)
    switch = rack.start_switch(loss("host0", 0.01) | loss("host1", 0.01))
    receiver = rack.start_receiver(receiver_settings)
    sender = rack.transfer(count=40, size=128 * KIB, qps=2, op=op, settings=sender_settings)
    counters = sender.summary["rnic"], receiver.shut_down()["rnic"]
    assert switch.shut_down()["switch"]["drops"]["fault"] > 0
    return counters


@OPERATIONS
def test_fasr_between_processes(lab, op):
    sender, receiver = transfer_under_loss(lab, FASR, FASR, op)

    assert sender["recovery_declined"] == receiver["recovery_declined"] == 0
    assert sender["recovery_gaps_open"] == receiver["recovery_gaps_open"] == 0
    assert (sender if op == "read" else receiver)["reorder_peak_bytes"] > 0
    assert op == "read" or receiver["selective_naks_sent"] > 0


@pytest.mark.parametrize("schemes", [("fasr", "gbn"), ("gbn", "fasr"), ("fasr", "irn")], ids="-".join)
def test_a_peer_without_the_scheme_gets_go_back_n(lab, schemes):
    sender, receiver = transfer_under_loss(lab, *(SCHEMES[scheme] for scheme in schemes))

    for counters, scheme in zip((sender, receiver), schemes):
        assert counters["recovery_declined"] == (0 if scheme == "gbn" else 2)
    assert receiver["naks_sent"] > 0 and sender["senseless_responses"] == 0
    assert receiver["selective_naks_sent"] == receiver["reorder_peak_bytes"] == sender["tail_probes"] == 0


def capture_one_loss(lab, scheme):
    """A WRITE of PSNs 100 to 107 that loses 102, as its receiver sees it."""
    scenario = star(2) | SCHEMES[scheme] | {"rnic.first_psn": 100}
    scenario |= workload("stream", from_=0, to=1, size=8 * KIB, count=1)
    scenario |= table("fault.once", kind="drop", from_="host0", to="leaf0", psn=102)
    result = run(lab, scenario | table("capture.last_hop", from_="leaf0", to="host1"))
    assert_verified(result.summary, 1, 8 * KIB)
    assert result.summary["rnic"]["retransmitted_packets"] == 1
    return result.folder / "last_hop.pcap"


@pytest.mark.parametrize("scheme, last_extension", [("fasr", (107, 0b11111, 1)), ("irn", (107, 1, 0))])
def test_tshark_reads_an_extended_nak_as_a_nak(lab, scheme, last_extension):
    capture = capture_one_loss(lab, scheme)

    assert_tshark_accepts(lab, capture)
    naks = dissect(lab, capture, SEQUENCE_NAK, "frame.number", "infiniband.bth.psn")
    assert {psn for _, psn in naks} == {"102"}
    headers, icrc = 14 + 20 + 8 + 12 + 4, 4
    assert struct.unpack(">IQQ", read_capture(capture)[int(naks[-1][0]) - 1][headers:-icrc]) == last_extension


@pytest.mark.parametrize("scheme", ["fasr", "irn"])
def test_an_extended_nak_has_a_valid_icrc(lab, test_data, scheme):
    assert_icrcs_are_valid(lab, test_data, capture_one_loss(lab, scheme))


def test_nic_sr_sends_one_standard_nak(lab):
    capture = capture_one_loss(lab, "nic-sr")

    assert dissect(lab, capture, SEQUENCE_NAK, "infiniband.bth.psn", "frame.len") == [["102", "62"]]


@pytest.mark.parametrize("rate, delay", [("100Gbps", "50us"), ("400Gbps", "10us")])
def test_fasr_keeps_its_goodput_on_a_long_fat_link(lab, rate, delay):
    link = table("topology", rate=rate, delay=delay) | table("workload.bulk", qps=1, size="1MiB", depth=64,
                                                             duration="5ms")
    summary = run_shipped(lab, "long", link)

    assert summary["workloads"]["bulk"]["goodput_gbps"] > 0.7 * int(rate.removesuffix("Gbps"))
    assert summary["rnic"]["reorder_buffer_full"] == 0


def test_a_budget_that_cannot_hold_the_pools_is_refused(lab):
    refused = run(lab, SCENARIO, "--set", "rnic.on_chip_memory=1KiB", status=2)

    assert "9472 for the shared pools, and 260 for one QP" in refused.process.transcript()


def test_the_shipped_scenario_tells_the_schemes_apart(lab):
    goodput = {name: run_shipped(lab, name, SCHEMES[name])["workloads"]["bulk"]["goodput_gbps"]
               for name in ("nic-sr", "irn", "srnic", "fasr")}
    assert goodput == pytest.approx({"nic-sr": 6.9, "irn": 34.7, "srnic": 82.4, "fasr": 91.4}, rel=0.02)


@pytest.mark.parametrize("probability", [0, 0.001])
def test_new_qps_do_not_take_spraying_for_loss(lab, probability):
    summary = run(lab, FASR | table("topology", kind="fat-tree", k=8) | workload("permutation", size="2MB") | table(
        "fault.flaky", kind="loss", from_="leaf*", to="host*", match="data", probability=probability) | {
        "payload": "elided", "switch.load_balancer": "random", "rnic.path_mtu": 4096}).summary
    counters, lost = summary["rnic"], summary["switch"]["drops"]["fault"]

    assert (lost > 0) == (probability > 0) and counters["timeouts"] == 0
    assert counters["retransmitted_packets"] - lost <= 0.001 * counters["data_packets"]


def test_late_read_responses_are_waited_for(lab):
    def resent(longest_wait):
        scenario = FASR | leaf_spine(2, 1, 1) | workload("stream", from_=0, to=1, op="read", size="1MiB", count=16)
        scenario |= table("fault.late", kind="delay", from_="spine0", to="leaf0", by="5us", probability=0.05)
        summary = run(lab, scenario | {"rnic.fasr.max_reorder_wait": longest_wait}, name=longest_wait).summary
        assert_verified(summary, 16, 1 << 20)
        return summary["rnic"]["retransmitted_packets"]

    assert resent("0s") > 500 and resent("1ms") < 50


def test_a_daemons_pools_grow_once_packets_come_late(lab):
    def state_bytes(fault):
        rack = Rack(lab)
        switch = rack.start_switch(fault)
        receiver = rack.start_receiver(FASR)
        rack.transfer(count=8, size=128 * KIB, settings=FASR)
        counters = receiver.shut_down()["rnic"]
        switch.shut_down()
        return counters["recovery_state_bytes"]

    late = table("fault.late", kind="delay", port="host1", by="2ms", probability=0.05)
    assert state_bytes(late) > 4 * state_bytes({})
