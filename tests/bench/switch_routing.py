"""The switch's packet rate on one lcore and on two. Each port's frames are routed back out of it.

The peer of two lcores is one lcore with one of the ports or with both, whichever is faster.
"""
from bench import looping_port
from bench.benchmark import Benchmark, Contender, Running, require
from bench.looping_port import FAR, FRAME_BYTES, NEAR, QPS
from harness import CPUS
from harness.daemon import Daemon, Settings
from harness.lab import Lab
from harness.scenario import table
from harness.topology import TOR_MACS

DIRECTIONS = ((NEAR, FAR), (FAR, NEAR))


def check_each_port(switch: Daemon) -> None:
    for name, port in switch.summary["nodes"][switch.name]["ports"].items():
        require(port["tx_packets"] > QPS and abs(port["rx_packets"] - port["tx_packets"]) <= QPS,
                f"{name} received {port['rx_packets']} frames and sent {port['tx_packets']}")


def with_ports_on(cpus: list[int], name: str = "tor") -> Contender:
    def start(lab: Lab) -> Running:
        settings: Settings = {"dpdk.lcores": sorted(set(cpus)), "switch.mac": TOR_MACS[0]}
        for n, (cpu, (source, destination)) in enumerate(zip(cpus, DIRECTIONS)):
            settings |= table(f"port.loop{n}", device=looping_port.device(lab, n, source, destination), lcore=cpu,
                              role="fabric", peer_mac=TOR_MACS[1])
            settings |= table(f"route.loop{n}", prefix=destination.prefix, ports=[f"loop{n}"])
        return looping_port.forwarding(lab, settings, check_each_port, name)
    return start


def two_switches(lab: Lab) -> Running:
    """They share nothing, so this is what the machine allows two lcores."""
    switches = [with_ports_on([cpu], f"tor{cpu}")(lab) for cpu in CPUS[-2:]]

    def check() -> None:
        for switch in switches:
            switch.check()
    return Running(lambda seconds: sum(switch.rate(seconds / 2) for switch in switches), check)


BENCHMARKS = [
    Benchmark("switch-routing", f"one lcore routes {FRAME_BYTES}-byte RoCEv2 frames of {QPS} QPs", "Mpps", 0.85,
              with_ports_on(CPUS[-1:]), looping_port.TESTPMD_BACK_OUT),
    Benchmark("switch-two-lcores", "two lcores route such frames, each on a port of its own", "Mpps", 1.8,
              with_ports_on(CPUS[-2:]), {"one lcore, one port": with_ports_on(CPUS[-1:]),
                                         "one lcore, both ports": with_ports_on(CPUS[-1:] * 2)}),
    Benchmark("two-switches", "two separate switches do that, which is the most that this machine allows", "Mpps", None,
              two_switches, {"one switch": with_ports_on(CPUS[-1:])}),
]
