"""A network namespace with no name, which vanishes with its lab. Making one needs root.

Give each daemon with af_packet ports its own. DPDK 22.11 numbers a port's fanout group by XORing the process id with
the interface index, so two processes in one namespace may pick the same number, and the second then fails.
"""
from harness.lab import Lab
from harness.process import Process, Word


class Namespace:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        holder = lab.start("unshare", "--net", "sh", "-c", "echo made; exec cat")
        holder.wait_for_output("made")
        self.pid = holder.pid
        self.enter: list[Word] = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        # IPv6 addresses are usable at once.
        self.run("for key in accept_dad router_solicitations; do echo 0 >/proc/sys/net/ipv6/conf/default/$key; done")
        self.run("ip link set lo up")

    def run(self, script: str, status: int = 0) -> Process:
        return self._lab.run(*self.enter, "sh", "-ec", script, status=status)

    def add_veth(self, name: str, peer: str, peer_namespace: "Namespace") -> None:
        """A jumbo-frame link on whose ends the kernel stays silent."""
        self.run(f"ip link add {name} mtu 9000 type veth peer name {peer} mtu 9000 netns {peer_namespace.pid}")
        for namespace, end in ((self, name), (peer_namespace, peer)):
            namespace.run(f"echo 1 >/proc/sys/net/ipv6/conf/{end}/disable_ipv6; ip link set {end} up")
