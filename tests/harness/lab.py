"""A private folder, with the links and processes of one experiment. Closing it removes them all."""
import itertools
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from harness import BUILD, RNIC, SWITCH
from harness.daemon import Daemon, Settings, as_toml
from harness.process import Process, Word


@dataclass(frozen=True)
class Link:
    """The DPDK device strings of a link's two ends."""
    server: str
    client: str
    socket: Path


class Lab:
    def __init__(self, build: Path = BUILD) -> None:
        """With another build folder, it runs that one's programs."""
        self._build = build
        # Short, because the path of a Unix socket holds only 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="spindrift-"))
        self.environment = {**os.environ, "SPINDRIFT_RUN_DIR": str(self.folder / "run"), "LC_ALL": "C.UTF-8",
                            "RUNTIME_DIRECTORY": str(self.folder)}  # for DPDK's telemetry socket
        self._processes: list[Process] = []
        self._serial = itertools.count()

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in reversed(self._processes):
            process.kill()
        shutil.rmtree(self.folder)

    def freeze(self) -> None:
        for process in reversed(self._processes):
            process.send(signal.SIGSTOP)

    def thaw(self) -> None:
        for process in self._processes:
            process.send(signal.SIGCONT)

    def _from_build(self, command: Sequence[Word]) -> list[Word]:
        return [self._build / word.relative_to(BUILD) if isinstance(word, Path) and word.is_relative_to(BUILD) else word
                for word in command]

    def transcript(self) -> str:
        return "\n".join(process.transcript() for process in self._processes)

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def start(self, *command: Word) -> Process:
        process = Process(f"{Path(command[0]).name}-{next(self._serial)}", self._from_build(command), self.folder,
                          self.environment)
        self._processes.append(process)
        return process

    def run(self, *command: Word, status: int = 0) -> Process:
        process = self.start(*command)
        assert process.wait() == status, f"expected exit status {status}:\n{process.transcript()}"
        return process

    def daemon(self, command: Sequence[Word], name: str, settings: Settings, *flags: Word) -> Daemon:
        config = self.write(f"{name}.toml", as_toml(settings))
        daemon = Daemon(name, [*self._from_build(command), "--config", config, *flags], self.folder,
                        self.environment)
        self._processes.append(daemon)
        return daemon

    def switch(self, name: str, settings: Settings, *flags: Word) -> Daemon:
        return self.daemon([SWITCH], name, settings, *flags)

    def rnic(self, name: str, settings: Settings, *flags: Word) -> Daemon:
        return self.daemon([RNIC], name, settings, *flags)

    def memif(self, buffer_bytes: int = 8192) -> Link:
        n = next(self._serial)
        socket = self.folder / f"memif{n}.sock"
        options = f"socket={socket},socket-abstract=no,bsize={buffer_bytes}"
        return Link(f"net_memif{n},role=server,{options}", f"net_memif{n},role=client,{options}", socket)

    def vhost(self) -> Link:
        n = next(self._serial)
        socket = self.folder / f"vhost{n}.sock"
        return Link(f"net_vhost{n},iface={socket}", f"net_virtio_user{n},path={socket}", socket)
