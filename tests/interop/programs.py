"""Runs Debian's RDMA programs between two hosts, each a guest or an RNIC, and checks what they report."""
import re

from harness.process import wait_until
from interop.guest import Guest, Outcome
from interop.rnic_host import RnicHost

Host = Guest | RnicHost

TCP_PORT = 18515
PINGS = 8
MESSAGES = 100
MESSAGE_BYTES = 8192
# Reason 8 is "invalid service ID".
NOTHING_LISTENS = "RDMA_CM_EVENT_REJECTED, error 8"


def check_rping(client: Host, server: Host, pings: int = PINGS, size: int = 30000) -> None:
    """The server READs each ping and WRITEs it back, and the client compares every byte."""
    options = f"-a {server.address} -C {pings} -S {size} -V"
    if isinstance(server, Guest):
        server.serve(f"rping -s {options}", listening="rdma resource show cm_id | grep -q LISTEN")
    else:
        server.serve(f"rping -s -d {options}", listening="rdma_listen")

    def ping() -> str:
        # The client's status is not judged: now and then it loses a race with its own clean disconnect.
        output = client.attempt(f"sh -c 'rping -c -v {options} 2>&1 | cut -c -60'").output
        # rping says that it listens just before it does.
        return "" if NOTHING_LISTENS in output else output

    output = wait_until(ping, "rping's server to listen")
    assert re.findall(r"ping data: rdma-ping-(\d+)", output) == [str(n) for n in range(pings)], output
    assert "mismatch" not in output
    server.result()


def run_pair(client: Host, server: Host, command: str) -> tuple[Outcome, Outcome]:
    """For the programs that meet over TCP. `command` ends with their flag for the GID index."""
    serving = f"{command}{server.gid_index}"
    if isinstance(server, Guest):
        server.serve(serving, listening=f"netstat -ltn | grep -q :{TCP_PORT}")
    else:
        server.serve_tcp(serving, TCP_PORT)
    asked = client.attempt(f"{command}{client.gid_index} {server.address}")
    assert asked.status == 0, asked.output
    served = server.result()
    assert served.status == 0, served.output
    return asked, served


def check_pingpong(client: Host, server: Host, service: str = "rc", size: int = MESSAGE_BYTES) -> None:
    for end in run_pair(client, server, f"ibv_{service}_pingpong -c -s {size} -n {MESSAGES} -g "):
        assert f"{MESSAGES} iters in" in end.output and "invalid data" not in end.output, end.output


def check_perftest(client: Host, server: Host, operation: str, size: int = MESSAGE_BYTES, count: int = MESSAGES,
                   options: str = "") -> None:
    if operation == "atomic":
        size, count = 8, 4 * count  # for enough packets to lose some
    else:
        options += f" --size={size}"
    report, _ = run_pair(client, server,
                         f"ib_{operation}_bw {options} --iters={count} --tx-depth=8 --CPU-freq --gid-index=")
    assert re.search(rf"^ *{size} +{count} ", report.output, re.MULTILINE), report.output
