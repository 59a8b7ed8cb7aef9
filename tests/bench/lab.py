"""The lab's hosts, as the benchmark uses them."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import generated

# An alias, then the address and name of the host whose sshd answers for it.
HOSTS = [("head", "10.77.0.1", "head"), ("generator", "10.77.0.11", "node01"), ("n?????", "10.77.0.12", "node02")]
# On the loopback of the lab's own network.
DEAD_PORT = 2299


class Lab:
    def __init__(self, binary: Path, access: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        # Every client reads this file, so all use the same key exchange and cipher.
        self.ssh_config = folder / "ssh_config"
        aliases = (f"Host {alias}\nHostName {address}\nHostKeyAlias {name}\n" for alias, address, name in HOSTS)
        self.ssh_config.write_text(
            "".join(aliases) + "Host *\nUser root\nBatchMode yes\nLogLevel ERROR\nStrictHostKeyChecking yes\n"
            f"IdentityFile {access}/id\nIdentitiesOnly yes\nUserKnownHostsFile {access}/known_hosts\n"
            "UpdateHostKeys no\nKexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n"
        )
        self.kept_config = folder / "ssh_config.kept"
        kept = f"ControlMaster auto\nControlPath {folder}/%n.master\nControlPersist 60\n"
        self.kept_config.write_text(self.ssh_config.read_text() + kept)

    @contextmanager
    def dead(self, numbers: Iterable[int]) -> Iterator[None]:
        usual = self.ssh_config.read_text()
        names = " ".join(f"n{number:05}" for number in numbers)
        self.ssh_config.write_text(f"Host {names}\nHostName 127.0.0.1\nPort {DEAD_PORT}\n{usual}")
        yield
        self.ssh_config.write_text(usual)

    def ssh_options(self, *, keep: bool) -> list[str]:
        return ["-F", str(self.kept_config if keep else self.ssh_config)]

    def run(self, host: str, command: str, stdin: Iterable[str] = ()) -> str:
        ssh = ["ssh", *self.ssh_options(keep=True), host, command]
        return subprocess.run(ssh, input="".join(stdin), stdout=subprocess.PIPE, text=True, check=True).stdout

    def cluster(self, name: str, scheduler: str, head: str) -> str:
        """A cluster's part of the configuration. It is swept only on demand."""
        return (
            f"[clusters.{name}]\nscheduler = '{scheduler}'\nhead = '{head}'\nsweep_every = '1h'\n"
            f"ssh.config_file = '{self.ssh_config}'\n"
        )

    def generated_cluster(self, name: str, scheduler: str, nodes: int) -> str:
        """A cluster whose scheduler commands are stand-ins that print generated output."""
        folder = f"/srv/{name}"
        self.run("generator", f"rm -rf {folder} && mkdir -p {folder}")
        for file, text in generated.SCHEDULERS[scheduler](nodes).items():
            self.run("generator", f"cd {folder} && cat >{file} && chmod 755 {file}", text)
        # The stand-ins have no accounting. The part `outcomes` gives them one.
        own = f"setup = 'PATH={folder}:$PATH'\nread_timeout = '2min'\nchecks.black_hole_after = 0\n"
        return self.cluster(name, scheduler, "generator") + own
