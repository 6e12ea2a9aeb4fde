"""A TCP transfer between two network namespaces."""
from harness.lab import Lab
from harness.namespace import Namespace


def check_tcp(lab: Lab, client: Namespace, server: Namespace, address: str) -> None:
    text = lab.write("sent.txt", "".join(f"{n}\n" for n in range(100_000))).read_text()
    listener = lab.start(*server.enter, "busybox", "nc", "-l", "-p", "5000", "-e", "cat", "sent.txt")
    server.run("until ss -ltn | grep -q :5000; do sleep 0.05; done")
    assert client.run(f"busybox nc {address} 5000 </dev/null").stdout == text
    listener.wait()
