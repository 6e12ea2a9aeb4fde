"""How far apart the two CPUs are just now. A host moves virtual CPUs about, and memif's rate follows."""
import signal
import subprocess

from harness import BUILD, CPUS
from harness.process import LAUNCHER


class CpuLatency:
    def __init__(self) -> None:
        self._child = subprocess.Popen([*LAUNCHER, BUILD / "tests/bench/cpu_latency", *map(str, CPUS[-2:])],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.nanoseconds()
        self.freeze()

    def close(self) -> None:
        self._child.kill()
        self._child.communicate()

    def freeze(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def nanoseconds(self) -> float:
        assert self._child.stdin and self._child.stdout
        self._child.stdin.write(b"\n")
        return float(self._child.stdout.readline())
