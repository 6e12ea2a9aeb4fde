"""What is installed, from the package or by meson, works for an ordinary user who cannot rely on the checkout."""
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

NOBODY = 65534
PROGRAMS = ("spindrift", "spindrift-switch", "spindrift-rnic")


@pytest.fixture(scope="module")
def package(shelf):
    return Path(shelf.run(ROOT / "packaging/make_deb.sh", BUILD, shelf.folder).stdout.strip())


@pytest.fixture(scope="module", params=["package", "meson"])
def prefix(request, shelf):
    if request.param == "meson":
        return request.getfixturevalue("installed")
    tree = shelf.folder / "from package"
    shelf.run("dpkg-deb", "--extract", request.getfixturevalue("package"), tree)
    return tree / "usr"


class User:
    """Has the installed programs on its PATH, and a copy of the installed configs with sockets of its own."""

    def __init__(self, lab, prefix):
        self._lab = lab
        lab.environment["PATH"] = f"{prefix}/bin:/usr/bin:/bin"
        shutil.copytree(prefix / "share/spindrift/configs", lab.folder / "configs")
        for config in lab.folder.glob("configs/*.toml"):
            config.write_text(config.read_text().replace("socket=/tmp/", f"socket={lab.folder}/"))
        self._become = []
        if os.geteuid() == 0:
            os.chown(lab.folder, NOBODY, NOBODY)
            self._become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--pdeathsig=KILL"]

    def start(self, command):
        return self._lab.start(*self._become, *command.split())

    def run(self, command):
        return self._lab.run(*self._become, *command.split())

    def start_node(self, kind, name, config=None, flags=""):
        node = self.start(f"spindrift-{kind} --config configs/{config or name}.toml --set name={name} {flags}")
        node.wait_for_output("polling")

    def summary(self, name):
        return json.loads((self._lab.folder / "out" / name / "summary.json").read_text())


@pytest.fixture
def user(lab, prefix):
    return User(lab, prefix)


def help_of(prefix, command):
    program, *words = command.split()
    return subprocess.run([prefix / "bin" / program, *words, "--help"], check=True, capture_output=True,
                          text=True).stdout


def commands(prefix):
    listed = re.findall(r"^  (?!spindrift)([a-z]+) ", help_of(prefix, "spindrift"), re.M)
    assert {"run", "compare", "exec"} <= set(listed)
    return ["spindrift-switch", "spindrift-rnic", *(f"spindrift {word}" for word in listed)]


def flags_of(prefix, command):
    return set(re.findall(r"^  (?:-\w \[ )?(--[\w-]+)", help_of(prefix, command), re.M))


def test_demo_transfer(user):
    user.start_node("switch", "tor0")
    user.start_node("rnic", "host1")

    user.run("spindrift-rnic --config configs/host0.toml --set workload.bulk.count=20 --set rnic.connect_timeout=100s")

    result = user.summary("host0")["workloads"]["bulk"]
    assert (result["bytes"], result["corrupt_bytes"]) == (20 << 20, 0)


def test_scenario(user):
    user.run("spindrift run configs/scenarios/incast.toml")

    summary = user.summary("incast")
    assert summary["ok"] and summary["rnic"]["received_bytes"] > 0


def test_reproduce(lab, user):
    user.run("spindrift reproduce palos")
    assert "palos,The large flow's share (%),5.88," in (lab.folder / "out/reproduce/reproduce.csv").read_text()


def test_exec(lab, user):
    first = lab.folder / "configs/host0.toml"
    first.write_text(first.read_text().partition("[workload.")[0])
    for kind, name in (("switch", "tor0"), ("rnic", "host0"), ("rnic", "host1")):
        user.start_node(kind, name)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    pingpong = f"ibv_rc_pingpong -g 0 -c -n 20 -p {port}"

    server = user.start(f"spindrift exec --rnic host1 -- {pingpong}")
    server.wait_until(lambda: lab.run("ss", "-Hltn", f"sport = {port}").stdout, "it listens")
    client = user.run(f"spindrift exec --rnic host0 -- {pingpong} 127.0.0.1")

    assert server.wait() == 0
    assert "20 iters in" in client.stdout and "invalid data" not in server.stdout


def test_manual_has_every_flag_and_example(lab, prefix):
    lab.environment["MANWIDTH"] = "300"
    for command in ("spindrift", *commands(prefix)):
        page = lab.run("man", "--warnings", "--manpath", prefix / "share/man", command.replace(" ", "-"))
        examples = re.findall(r"^  (spindrift.*)", help_of(prefix, command).partition("Example")[2], re.M)

        assert page.stderr == "" and examples
        assert [text for text in (*flags_of(prefix, command), *examples) if text not in page.stdout] == []


def complete_in_bash(lab, prefix, line):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                read -r _ _ _ _ function _ < <(complete -p "$1"); $function "$1"; echo "${COMPREPLY[@]}" """
    file = prefix / "share/bash-completion/completions" / line.split()[0]
    return set(lab.run("bash", "-c", script, "bash", file, *line.split(" ")).stdout.split())


def complete_in_zsh(lab, prefix, line):
    script = """compadd() { shift; print -- ${(M)@:#$words[-1]*} }; _files() { }
                file=$1; shift; words=("$@"); CURRENT=$#; () { source $file }"""
    file = next(prefix.glob("share/zsh/*/_spindrift"))
    return set(lab.run("zsh", "-fc", script, "zsh", file, *line.split(" ")).stdout.split())


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_zsh], ids=["bash", "zsh"])
def test_completion(lab, prefix, complete):
    lab.environment["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
    for command in commands(prefix):
        assert complete(lab, prefix, f"{command} --") == flags_of(prefix, command) | {"--help"}
    assert complete(lab, prefix, "spindrift ctl tor0 r") == {"routes", "reload"}
    assert complete(lab, prefix, "spindrift com") == {"compare"}
    assert complete(lab, prefix, "spindrift run a.toml --clock ") == {"live", "virtual"}
    assert complete(lab, prefix, "spindrift exec --rnic host0 -- ibv_devinfo --") == set()


def test_package_depends_on_the_drivers_of_its_examples(lab, package):
    depends = lab.run("dpkg-deb", "--field", package, "Depends").stdout
    configs = "".join(file.read_text() for file in (*ROOT.glob("configs/**/*.toml"), *ROOT.glob("examples/*.toml")))
    drivers = {name.removesuffix("_user") for name in re.findall(r'device = "(net_[a-z_]+)', configs)}

    assert "net_memif" in drivers
    for driver in (*drivers, "mempool_ring", "mempool_stack"):
        assert f"librte-{driver.replace('_', '-')}" in depends
    lab.run("dpkg-query", "--show", *re.findall(r"librte-[\w-]+", depends))


@pytest.mark.parametrize("program", PROGRAMS[1:])
def test_units_are_valid(lab, package, program):
    lab.run("dpkg-deb", "--extract", package, "tree")
    unit = (lab.folder / f"tree/lib/systemd/system/{program}@.service").read_text()
    assert f"ExecStart=/usr/bin/{program} --config /etc/spindrift/%i.toml" in unit
    lab.write(f"{program}@.service", unit.replace("/usr/bin/", f"{lab.folder}/tree/usr/bin/"))

    assert lab.run("systemd-analyze", "verify", "--man=no", f"./{program}@tor0.service").stderr == ""
