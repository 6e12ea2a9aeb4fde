"""One-way traffic over one memif link, with a CPU for each end: two RNICs, or two testpmds."""
from typing import Any

from bench import testpmd
from bench.benchmark import require
from harness import CPUS
from harness.daemon import Settings
from harness.lab import Lab
from harness.topology import SUBNETS, stream

SENDER_CPU, RECEIVER_CPU = CPUS[-1], CPUS[-2:][0]
ROCE_OVERHEAD_BYTES = 14 + 20 + 8 + 12 + 4  # Ethernet, IPv4, UDP, BTH and ICRC
RETH_BYTES = 16


def rnic_writes(lab: Lab, seconds: float, size: int, both: Settings = {}, **workload: Any) -> Any:
    """Streams WRITEs of this size, with these settings at both ends, and returns the workload's results."""
    link, subnet = lab.memif(), SUBNETS[4][0]
    receiver = lab.rnic("receiver", {"dpdk.lcores": [RECEIVER_CPU], "rnic.path_mtu": 4096, **both,
                                     "port.eth0.device": link.server, "port.eth0.address": subnet.interface(11)})
    receiver.wait_until_polling()
    sender = lab.rnic("sender", {"dpdk.lcores": [SENDER_CPU], "rnic.path_mtu": 4096, **both,
                                 "port.eth0.device": link.client, "port.eth0.address": subnet.interface(10),
                                 **stream(subnet.host(11), op="write", size=size, duration=f"{seconds}s",
                                          verify=False, **workload)})
    summary = sender.finish()
    result, received = summary["workloads"]["bulk"], receiver.shut_down()["rnic"]
    for counters in (summary["rnic"], received):
        require(counters["recovery_declined"] == 0, "the two ends did not agree on their loss recovery")
        require((counters["drops"]["fault"] > 0) == any(key.startswith("fault.") for key in both),
                f"the injected losses are not those that were asked for: {counters['drops']}")
    require(result["completed"] > 0 and result["failed"] == 0, f"the workload failed: {result}")
    require(received["received_bytes"] >= result["bytes"] and received["icrc_errors"] == 0,
            f"the sender completed {result['bytes']} bytes, but the receiver counted {received}")
    return result


def testpmd_packets_per_second(lab: Lab, seconds: float, burst: int, frame_bytes: int) -> float:
    link = lab.memif()
    # An mbuf as large as memif's buffer saves chaining. testpmd checks --txpkts against it, so it comes first.
    mbuf_size = "--mbuf-size=8320"
    receiver = testpmd.start(lab, RECEIVER_CPU, link.server, burst, mbuf_size, "--forward-mode=rxonly")
    receiver.wait_until(link.socket.exists, "its socket to appear")
    testpmd.start(lab, SENDER_CPU, link.client, burst, mbuf_size, f"--txpkts={frame_bytes}", "--forward-mode=txonly")
    return testpmd.packets_per_second(receiver, "Rx", seconds)
