"""Stock verbs programs on two RNICs of a live run."""
import socket
from pathlib import Path
from typing import Any

from harness import SPINDRIFT
from harness.daemon import Settings
from harness.lab import Lab
from harness.process import Process, Word
from harness.scenario import Run

UCX = ("env", "UCX_TLS=rc_verbs,ud_verbs,self")


def on(node: str, *command: Word) -> list[Word]:
    return [SPINDRIFT, "exec", "--rnic", node, "--", *command]


def free_tcp_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listens(process: Process, port: int) -> bool:
    sockets = [line.split() for table in ("tcp", "tcp6")
               for line in Path(f"/proc/{process.pid}/net/{table}").read_text().splitlines()]
    return any(fields[1].endswith(f":{port:04X}") and fields[3] == "0A" for fields in sockets)


def wait_for_listener(process: Process, port: int) -> None:
    process.wait_until(lambda: listens(process, port), f"a listener on port {port}")


def run_pair(lab: Lab, server: list[Word], client: list[Word], port: int | None) -> Process:
    """Both must succeed. Without a TCP port to watch, a client that comes too early tries again."""
    serving = lab.start(*server)
    if port is not None:
        wait_for_listener(serving, port)
        asking = lab.run(*client)
    else:
        def accepted() -> Process | None:
            attempt = lab.start(*client)
            is_early = attempt.wait() != 0 and is_refusal(attempt.stdout + attempt.stderr)
            return None if is_early else attempt
        asking = serving.wait_until(accepted, "a connection")
    assert (asking.status, serving.wait()) == (0, 0), "the client or the server failed"
    return asking


def is_refusal(output: str) -> bool:
    """How rping and perftest say that nothing listens yet."""
    return "RDMA_CM_EVENT_REJECTED, error 8" in output or "Unexpected CM event bl blka 8" in output


class LiveFabric:
    def __init__(self, lab: Lab, scenario: Settings) -> None:
        self._run = Run(lab, scenario, "--clock", "live", "--duration", "3000s")
        self._run.process.wait_until((lab.folder / "run/fabric/host1.verbs").exists, "its sockets")

    def stop(self) -> Any:
        self._run.process.stop()
        return self._run.finish().summary
