"""A spindrift-rnic whose programs are run as a guest's are."""
import shlex

from harness import RNIC, SPINDRIFT
from harness.daemon import Settings
from harness.lab import Lab
from harness.namespace import Namespace
from harness.process import Process, Word
from harness.topology import Subnet, host
from interop.guest import Outcome

NUMBER = 20


class RnicHost:
    gid_index = 0
    first_qpn = 100

    def __init__(self, lab: Lab, device: str, subnet: Subnet, has_tap: bool = False, settings: Settings = {}) -> None:
        """With a tap, which needs root, its programs' TCP crosses the wire too."""
        self._lab = lab
        self.address = subnet.host(NUMBER)
        self._enter: list[Word] = Namespace(lab).enter if has_tap else []
        settings = settings | host(device, subnet, NUMBER) | ({"port.eth0.tap": "rnic0"} if has_tap else {})
        self.daemon = lab.daemon([*self._enter, RNIC], "rnic", settings).wait_until_polling()

    def attempt(self, command: str) -> Outcome:
        self._start(command)
        return self.result()

    def serve(self, command: str, listening: str) -> None:
        """Starts a server, and returns once it has printed the pattern `listening`. Collect it with result()."""
        self._start(command).wait_for_output(listening)

    def serve_tcp(self, command: str, port: int) -> None:
        server = self._start(command)
        server.wait_until(lambda: f":{port} " in self._lab.run(*self._enter, "ss", "-ltn").stdout, "it listened")

    def result(self) -> Outcome:
        status = self._program.wait()
        return Outcome(self._program.stdout + self._program.stderr, status)

    def _start(self, command: str) -> Process:
        self._program: Process = self._lab.start(*self._enter, "stdbuf", "-oL", SPINDRIFT, "exec", "--rnic", "rnic",
                                                 "--qpn", str(self.first_qpn), "--", *shlex.split(command))
        return self._program
