"""One-way traffic over one memif link, with a CPU for each end: two RNICs, or two testpmds."""
from functools import partial
from typing import Any

from bench import meter, testpmd
from bench.benchmark import Contender, Running, require
from harness import CPUS
from harness.daemon import Settings
from harness.lab import Lab
from harness.topology import SUBNETS, stream

SENDER_CPU, RECEIVER_CPU = CPUS[-1], CPUS[-2:][0]
ROCE_OVERHEAD_BYTES = 14 + 20 + 8 + 12 + 4  # Ethernet, IPv4, UDP, BTH and ICRC
RETH_BYTES = 16
FULL_FRAME_BYTES = ROCE_OVERHEAD_BYTES + 4096
GIGABIT = 1e9 / 8
FOR_EVER = "3000s"


def rnics(unit_bytes: float, size: int, both: Settings = {}, **workload: Any) -> Contender:
    """A stream of this size, with these settings at both ends. Its rate is the payload that arrives, in this unit."""
    def start(lab: Lab) -> Running:
        link, subnet = lab.memif(testpmd.BUFFER_BYTES), SUBNETS[4][0]
        receiver = lab.rnic("receiver", {"dpdk.lcores": [RECEIVER_CPU], "rnic.path_mtu": 4096, **both,
                                         "port.eth0.device": link.server, "port.eth0.address": subnet.interface(11)})
        receiver.wait_until_polling()
        sender = lab.rnic("sender", {"dpdk.lcores": [SENDER_CPU], "rnic.path_mtu": 4096, **both,
                                     "port.eth0.device": link.client, "port.eth0.address": subnet.interface(10),
                                     **stream(subnet.host(11), size=size, duration=FOR_EVER, verify=False, **workload)})
        sender.wait_until_polling()
        sink = "sender" if workload.get("op") == "read" else "receiver"
        meter.wait_for_traffic(lab, sink)

        def check() -> None:
            summary = sender.shut_down()
            result, ends = summary["workloads"]["bulk"], {"sender": summary, "receiver": receiver.shut_down()}
            for counters in (end["rnic"] for end in ends.values()):
                require(counters["recovery_declined"] == 0, "the two ends did not agree on their loss recovery")
                require((counters["drops"]["fault"] > 0) == any(key.startswith("fault.") for key in both),
                        f"the injected losses are not those that were asked for: {counters['drops']}")
            received = ends[sink]["rnic"]
            require(result["completed"] > 0 and result["failed"] == 0, f"the workload failed: {result}")
            require(received["received_bytes"] >= result["bytes"] and received["icrc_errors"] == 0,
                    f"the stream completed {result['bytes']} bytes, but the {sink} counted {received}")

        # After a thaw every QP's timer has run out, and it sends its window again.
        return Running(lambda seconds: meter.delivered_bytes_per_second(lab, sink, seconds) / unit_bytes, check,
                       settling_seconds=0.02 + 4e-6 * workload.get("qps", 1))
    return start


def testpmd_pair(lab: Lab, burst: int, frame_bytes: int, unit_frames: float) -> Running:
    link = lab.memif(testpmd.BUFFER_BYTES)
    receiver = testpmd.start(lab, RECEIVER_CPU, [link.server], burst, testpmd.JUMBO_MBUFS, "--forward-mode=rxonly")
    testpmd.start(lab, SENDER_CPU, [link.client], burst, testpmd.JUMBO_MBUFS, f"--txpkts={frame_bytes}",
                  "--forward-mode=txonly")
    return Running(lambda seconds: testpmd.rates(receiver, "Rx", 1, seconds)[0] / unit_frames)


def testpmds(frame_bytes: int, unit_frames: float) -> dict[str, Contender]:
    return testpmd.at_each_burst("txonly", partial(testpmd_pair, frame_bytes=frame_bytes, unit_frames=unit_frames))
