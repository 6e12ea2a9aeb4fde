"""A Linux guest with a Soft-RoCE device, whose only link is a vhost-user socket. It needs neither root nor KVM."""
import re
from dataclasses import dataclass

from harness.lab import Lab, Link
from harness.topology import Subnet
from interop.image import Image

MEMORY = "256M"
KERNEL_OPTIONS = "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off nokaslr no_timer_check cryptomgr.notests"
# Without offloads the guest sends whole frames with their checksums, as a wire would carry them.
OFFLOADS = ("csum", "gso", "host_tso4", "host_tso6", "host_ufo", "host_ecn",
            "guest_csum", "guest_tso4", "guest_tso6", "guest_ufo", "guest_ecn")


@dataclass(frozen=True)
class Outcome:
    output: str
    status: int


class Guest:
    def __init__(self, lab: Lab, image: Image, link: Link, subnet: Subnet, number: int) -> None:
        self.address = subnet.host(number)
        self._subnet, self._number = subnet, number
        self._read_up_to = 0
        # QEMU 7.2 crashes on vhost-user with MSI-X under software emulation, hence no vectors.
        nic = (f"virtio-net-pci,netdev=link,mac=02:00:00:00:00:{number:02},romfile=,vectors=0,"
               + ",".join(f"{offload}=off" for offload in OFFLOADS))
        self._qemu = lab.start(
            "qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
            "-m", MEMORY, "-object", f"memory-backend-memfd,id=ram,size={MEMORY},share=on",
            "-machine", "pc,memory-backend=ram",
            "-kernel", image.kernel, "-initrd", image.initramfs, "-append", KERNEL_OPTIONS,
            "-chardev", f"socket,id=socket,path={link.socket}", "-netdev", "vhost-user,id=link,chardev=socket",
            "-device", nic)

    def wait_until_up(self) -> None:
        self._read("guest is ready\n")
        self.run(f"ip address add {self._subnet.interface(self._number)} dev eth0"
                 f" && ip route add default via {self._subnet.gateway}")

    def attempt(self, command: str) -> Outcome:
        self._qemu.type(command)
        return self.result()

    def run(self, command: str) -> str:
        outcome = self.attempt(command)
        assert outcome.status == 0, f"`{command}` ended with status {outcome.status}:\n{outcome.output}"
        return outcome.output

    def serve(self, command: str, listening: str) -> None:
        """Starts a server, and returns once the shell test `listening` holds. Collect it with result()."""
        self._qemu.type(f"{command} & until {listening}; do sleep 0.2; done; echo server is up; wait $!")
        self._read("server is up\n")

    def result(self) -> Outcome:
        found = self._read(r"(?s)(.*?)exit status (\d+)\n")
        return Outcome(found[1], int(found[2]))

    def _read(self, pattern: str) -> re.Match[str]:
        found = self._qemu.wait_until(lambda: re.compile(pattern).search(self._qemu.stdout, self._read_up_to),
                                      f"the guest to print /{pattern}/")
        self._read_up_to = found.end()
        return found
