"""A port that replays a capture of small RoCEv2 frames for ever, and discards what is sent."""
import functools

from bench import testpmd
from bench.benchmark import require
from harness import CPUS
from harness.daemon import Daemon
from harness.frames import roce_frame, write_capture
from harness.lab import Lab
from harness.topology import SUBNETS, TOR_MACS, Subnet

QPS = 1024
FRAME_BYTES = 122
NEAR, FAR, _ = SUBNETS[4]


@functools.cache
def frames(source: Subnet, destination: Subnet) -> list[bytes]:
    made = [roce_frame(TOR_MACS[1], TOR_MACS[0], source.host(10 + qp % 32), destination.host(10 + qp // 32),
                       qpn=256 + qp, psn=qp) for qp in range(QPS)]
    assert {len(frame) for frame in made} == {FRAME_BYTES}
    return made


def device(lab: Lab, number: int = 0, source: Subnet = NEAR, destination: Subnet = FAR) -> str:
    capture = write_capture(lab.folder / f"loop{number}.pcap", frames(source, destination))
    return f"net_pcap{number},rx_pcap={capture},infinite_rx=1"


def forwarded(switch: Daemon) -> int:
    """The frames that a switch on such ports has sent by its end, which must be all that it received."""
    counters = switch.finish()["switch"]
    received, sent = counters["rx_packets"], counters["tx_packets"]
    require(not switch.drops, f"the switch dropped frames: {switch.drops}")
    require(sent > QPS and abs(received - sent) <= QPS, f"the switch received {received} frames and sent {sent}")
    return int(sent)


def testpmd_mpps(lab: Lab, seconds: float, burst: int) -> float:
    forwarder = testpmd.start(lab, CPUS[-1], device(lab), burst, "--forward-mode=mac", "--no-flush-rx")
    return testpmd.packets_per_second(forwarder, "Tx", seconds) / 1e6


TESTPMD_MAC = testpmd.at_each_burst("mac", testpmd_mpps)
