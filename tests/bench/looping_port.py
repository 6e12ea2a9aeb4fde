"""A port that replays a capture of small RoCEv2 frames for ever, and discards what is sent."""
import functools
from typing import Any, Callable

from bench import meter, testpmd
from bench.benchmark import Running, require
from harness import CPUS
from harness.daemon import Daemon, Settings
from harness.frames import roce_frame, write_capture
from harness.lab import Lab
from harness.topology import SUBNETS, TOR_MACS, Subnet

QPS = 1024
FRAME_BYTES = 122
NEAR, FAR, _ = SUBNETS[4]
OWN_FRAMES = ("control_frames", "naks_generated")


@functools.cache
def frames(source: Subnet, destination: Subnet) -> list[bytes]:
    made = [roce_frame(TOR_MACS[1], TOR_MACS[0], source.host(10 + qp % 32), destination.host(10 + qp // 32),
                       qpn=256 + qp, psn=qp) for qp in range(QPS)]
    assert {len(frame) for frame in made} == {FRAME_BYTES}
    return made


def device(lab: Lab, number: int = 0, source: Subnet = NEAR, destination: Subnet = FAR) -> str:
    capture = write_capture(lab.folder / f"loop{number}.pcap", frames(source, destination))
    return f"net_pcap{number},rx_pcap={capture},infinite_rx=1"


def null_device(number: int) -> str:
    return f"net_null{number},no-rx=1"


def forwarded(switch: Daemon) -> Any:
    """Stops a switch on such ports, which must have sent all that it received. Gives its counters."""
    counters = switch.shut_down()["switch"]
    received, sent = counters["rx_packets"], counters["tx_packets"] - sum(counters.get(own, 0) for own in OWN_FRAMES)
    require(not switch.drops, f"the switch dropped frames: {switch.drops}")
    require(sent > QPS and abs(received - sent) <= QPS, f"the switch received {received} frames and sent {sent}")
    return counters


def forwarding(lab: Lab, settings: Settings, check: Callable[[Daemon], None] = lambda switch: None,
               name: str = "tor") -> Running:
    """In Mpps received, so that the switch's own control frames do not count."""
    switch = lab.switch(name, settings).wait_until_polling()

    def finish() -> None:
        forwarded(switch)
        check(switch)
    return Running(lambda seconds: meter.switch_rate(lab, name, "rx_packets", seconds) / 1e6, finish)


def testpmd_mac(lab: Lab, burst: int, null_devices: int) -> Running:
    return testpmd.forwarding(lab, CPUS[-1], [device(lab), *map(null_device, range(null_devices))], burst)


TESTPMD_BACK_OUT = testpmd.at_each_burst("mac", functools.partial(testpmd_mac, null_devices=0))
TESTPMD_TO_NULL = testpmd.at_each_burst("mac", functools.partial(testpmd_mac, null_devices=1))
