"""A network namespace with no name, which vanishes with its lab. Making one needs root."""
from harness.lab import Lab
from harness.process import Process, Word


class Namespace:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        holder = lab.start("unshare", "--net", "sh", "-c", "echo made; exec cat")
        holder.wait_for_output("made")
        self.pid = holder.pid
        self.enter: list[Word] = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        # Addresses are usable at once, and the kernel sends no frames of its own accord.
        self.run("for key in accept_dad router_solicitations; do echo 0 >/proc/sys/net/ipv6/conf/default/$key; done")
        self.run("ip link set lo up")

    def run(self, script: str, status: int = 0) -> Process:
        return self._lab.run(*self.enter, "sh", "-ec", script, status=status)

    def add_veth(self, name: str, peer: str) -> None:
        self.run(f"""ip link add {name} mtu 9000 type veth peer name {peer} mtu 9000
                     ip link set {name} up
                     ip link set {peer} up""")
