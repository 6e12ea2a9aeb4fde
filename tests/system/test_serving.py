"""What a peer's workload costs an RNIC is bounded and comes back, and `rnic.serve` says who may send one."""
import re
from pathlib import Path

import pytest

from harness.scenario import run, star, workload
from system.rack import MIB, Rack


def resident(process, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


@pytest.mark.parametrize("stream, most", [({"op": "write", "size": "2GiB", "duration": "500ms"}, 48 * MIB),
                                          ({"op": "read", "size": "100MiB", "count": 1}, 48 * MIB),
                                          ({"op": "send", "size": 1, "count": 1, "qps": 1024, "depth": 32768},
                                           64 * MIB)], ids=["write", "read", "send"])
def test_a_peer_takes_little_and_gives_it_back(lab, stream, most):
    rack = Rack(lab)
    rack.start_switch()
    receiver = rack.start_receiver()
    rack.transfer()
    before = resident(receiver)

    rack.start_sender(verify=False, **stream).finish()

    assert resident(receiver, "VmHWM") - before < most
    receiver.wait_until(lambda: resident(receiver) - before < 12 * MIB, "the memory to come back")
    assert receiver.shut_down()["nodes"]["host1"]["served"]["memory_bytes"] == 0


def test_a_peer_that_is_not_served_is_told_why(lab):
    rack = Rack(lab)
    rack.start_switch()
    receiver = rack.start_receiver({"rnic.serve": ["198.18.0.20/32", "2001:db8::/32"]})
    sender = rack.start_sender(count=1)

    assert sender.wait() == 1 and "not in the receiver's rnic.serve" in sender.stderr
    served = receiver.shut_down()["nodes"]["host1"]["served"]
    assert (served["flows"], served["refused_flows"]) == (0, 1)
    assert "refused 198.18.0.10" in receiver.stderr


def test_60000_qps_of_sends_fit_by_default(lab):
    result = run(lab, star(2) | workload("stream", from_=0, to=1, op="send", size=64, qps=60_000, count=60_000))
    assert result.summary["workloads"]["w"]["completed"] == 60_000
