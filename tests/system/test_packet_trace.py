"""`spindrift ctl trace` on live nodes."""
import json
import time
from collections import defaultdict

import pytest

from harness import SPINDRIFT, control
from harness.process import wait_until
from harness.scenario import Run, leaf_spine, table, workload
from system.rack import Rack

# An lcore that loses its CPU makes a queue, and with ECN that would put CNPs among the ACKs.
STREAM = (leaf_spine(2, 2, 1, rate="100Mbps") | {"switch.ecn.enabled": False}
          | workload("stream", from_=0, to=1, duration="600s", depth=4))


def start(lab, settings={}):
    running = Run(lab, STREAM | settings, "--clock", "live")
    running.process.wait_for_output("messages done")


def trace(lab, node, *words):
    """Each packet's stages."""
    packets = defaultdict(dict)
    for row in json.loads(control.ctl(lab, node, "trace", "--json", *words)):
        packets[row["packet"]][row["stage"]] = row["what"]
    return list(packets.values())


def test_a_switch_shows_each_stage(lab):
    start(lab)
    packets = trace(lab, "fabric/leaf0", "--count", "3", "src", "host", "198.18.0.10")
    assert [list(each) for each in packets] == [["receive", "classify", "route", "path", "send"]] * 3
    for each in packets:
        assert each["receive"].startswith("host0: 198.18.0.10 > 198.18.1.10, WRITE ")
        assert each["classify"].startswith("priority 3") and each["route"] == "198.18.1.0/24 by spine0, spine1"
        assert each["path"].split(",")[0] == each["send"].split(",")[0]
    answers = [each["receive"] for each in trace(lab, "fabric/leaf1", "--port", "host1")]
    assert [", ACK for QP" in each for each in answers] == [True] * 5, answers
    assert control.ctl(lab, "fabric/leaf0", "trace", "--wait", "50ms", "tcp") == "no packet matched\n"


def test_an_rnic_shows_what_it_takes_and_sends(lab):
    start(lab)
    qp, = control.view(lab, "fabric/host1", "qps")
    for each in trace(lab, "fabric/host1", "--qp", hex(qp["qpn"])):
        assert each["qp"].endswith("expects PSN " + each["receive"].split("PSN ")[1].split(",")[0])
        assert "received_bytes +1024" in each["take"]
    assert [list(each) for each in trace(lab, "fabric/host1", "src", "host", "198.18.1.10")] == [["send"]] * 5


def test_an_rnic_gives_the_reason_for_a_drop(lab):
    start(lab, table("fault.f", kind="corrupt", from_="leaf1", to="host1", match="data", probability=0.03))
    packets = trace(lab, "fabric/host1", "--count", "1000", "dst", "host", "198.18.1.10")
    assert {"icrc_errors", "out_of_sequence_packets"} <= {each.get("drop", "").split(":")[0] for each in packets}


def test_a_trace_ends_when_its_client_has(lab):
    Rack(lab).start_switch()
    its_own_end = time.monotonic() + 60
    lab.run("timeout", "1", SPINDRIFT, "ctl", "tor0", "trace", "--wait", "1min", "tcp", status=124)
    wait_until(lambda: lab.start(SPINDRIFT, "ctl", "tor0", "trace", "--wait", "1ms").wait() == 0, "another trace")
    assert time.monotonic() < its_own_end


def test_a_switch_gives_the_reason_for_a_drop(lab):
    rack = Rack(lab)
    rack.start_switch({"port.host1.rate": "20Mbps", "switch.pfc.enabled": False, "switch.buffer": "64KiB"})
    rack.start_receiver()
    rack.start_sender({"rnic.congestion_control": "none"}, size="256KiB", duration="600s")
    wait_until(lambda: control.counters(lab, "tor0")["rx_packets"] > 100, "traffic")
    packets = trace(lab, "tor0", "--count", "500", "--port", "host0", "udp")
    assert {each["drop"].split(":")[0] for each in packets if "drop" in each} == {"buffer_full"}
    assert all(("drop" in each) != ("send" in each) for each in packets)


@pytest.mark.parametrize("words, complaint", [
    (("trace", "udp", "prot"), "is not one that tcpdump takes"), (("trace", "--port", "x"), "there is no port"),
    (("trace", "--qp", "z"), "--qp: expected a number"), (("trace", "--count", "1001"), "1000"),
    (("ports", "--count", "1"), "only for `trace`")])
def test_a_bad_request_is_refused(lab, words, complaint):
    Rack(lab).start_switch()
    assert complaint in lab.run(SPINDRIFT, "ctl", "tor0", *words, status=2).stderr
