"""The switch's packet rate on one lcore and on two. Each port's frames are routed back out of it."""
from bench import looping_port
from bench.benchmark import Benchmark, Measure, require
from bench.looping_port import FAR, FRAME_BYTES, NEAR, QPS
from harness import CPUS
from harness.daemon import Daemon, Settings
from harness.lab import Lab
from harness.scenario import table
from harness.topology import TOR_MACS

DIRECTIONS = ((NEAR, FAR), (FAR, NEAR))


def start(lab: Lab, name: str, seconds: float, cpus: list[int]) -> Daemon:
    """A switch with a port on each of these CPUs."""
    settings: Settings = {"dpdk.lcores": sorted(set(cpus)), "switch.mac": TOR_MACS[0]}
    for n, (cpu, (source, destination)) in enumerate(zip(cpus, DIRECTIONS)):
        settings |= table(f"port.loop{n}", device=looping_port.device(lab, n, source, destination), lcore=cpu,
                          role="fabric", peer_mac=TOR_MACS[1])
        settings |= table(f"route.loop{n}", prefix=destination.prefix, ports=[f"loop{n}"])
    return lab.switch(name, settings, "--duration", f"{seconds}s")


def with_ports_on(cpus: list[int]) -> Measure:
    def measure(lab: Lab, seconds: float) -> float:
        switch = start(lab, "tor", seconds, cpus)
        sent = looping_port.forwarded(switch)
        for name, port in switch.summary["nodes"]["tor"]["ports"].items():
            require(port["tx_packets"] > QPS and abs(port["rx_packets"] - port["tx_packets"]) <= QPS,
                    f"{name} received {port['rx_packets']} frames and sent {port['tx_packets']}")
        return sent / seconds / 1e6
    return measure


def two_switches(lab: Lab, seconds: float) -> float:
    """They share nothing, so this is what the machine allows two lcores."""
    switches = [start(lab, f"tor{cpu}", seconds, [cpu]) for cpu in CPUS[-2:]]
    return sum(map(looping_port.forwarded, switches)) / seconds / 1e6


BENCHMARK = Benchmark(name="switch-routing", title=f"one lcore routes {FRAME_BYTES}-byte RoCEv2 frames of {QPS} QPs",
                      unit="Mpps", target_ratio=0.7, spindrift=with_ports_on(CPUS[-1:]), peers=looping_port.TESTPMD_MAC)
TWO_LCORES = Benchmark(name="switch-two-lcores", title="two lcores route such frames, each on a port of its own",
                       unit="Mpps", target_ratio=1.8, spindrift=with_ports_on(CPUS[-2:]),
                       peers={"one lcore, one port": with_ports_on(CPUS[-1:]),
                              "one lcore, both ports": with_ports_on(CPUS[-1:] * 2)},
                       beside={"two separate switches": two_switches})
