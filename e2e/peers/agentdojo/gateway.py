"""A real `custody gateway` in a directory of its own, and the commands that are run beside it."""

import base64
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from agent import Agent
from server import Json
from suite import Suite

START_SECONDS = 60
LISTENING = re.compile(r"the gateway listens.*127\.0\.0\.1:(\d+)")


@dataclass(frozen=True)
class Site:
    """A gateway's directory."""

    program: Path
    directory: Path

    def prepare(self, upstream: str, policy: str, settings: Json) -> None:
        self.directory.mkdir(parents=True)
        for name in ("gateway", "principal", "approver"):
            self.run("keygen", "--dir", ".", "--name", name)
        (self.directory / "policy.cedar").write_text(policy)
        (self.directory / "gateway.json").write_text(json.dumps(config(upstream, settings)))

    def run(self, *words: str) -> None:
        command = [str(self.program), *words]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} failed: {done.stdout}{done.stderr}")


def config(upstream: str, settings: Json) -> Json:
    whole = settings | {
        "identity": {"keyFile": "gateway.key"},
        "upstream": {"url": upstream},
        "policyFile": "policy.cedar",
        "trustedPrincipalKeys": ["principal.pub"],
        "receiptsDir": "receipts",
        "logFile": "log.jsonl",
    }
    if "approvals" in settings:
        approver = {"trustedKeys": ["approver.pub"], "waitSeconds": 0}
        whole["approvals"] = settings["approvals"] | approver
    return whole


@dataclass(frozen=True)
class Gateway:
    """A gateway that is running."""

    site: Site
    connection: HTTPConnection

    def new_agent(self, suite: Suite, name: str) -> Agent:
        """An agent that may call every tool. Its grant is new, and so its history is empty."""
        scopes = ",".join(tool.name for tool in suite.tools)
        signer = ["--key", "principal.key", "--principal", suite.user]
        self.site.run("grant", *signer, "--agent", name, "--scopes", scopes, "--out", "grant.json")
        grant = (self.site.directory / "grant.json").read_bytes()
        return Agent(self.connection, base64.urlsafe_b64encode(grant).decode().rstrip("="))

    def approve(self, request: str) -> None:
        flags = ["--yes", "--key", "approver.key", "--config", "gateway.json"]
        self.site.run("approvals", "approve", request, *flags)


@contextmanager
def running(site: Site) -> Iterator[Gateway]:
    command = [str(site.program), "gateway", "--config", "gateway.json", "--http", "--port", "0"]
    output = site.directory / "gateway.out"
    with (
        output.open("w") as file,
        subprocess.Popen(command, cwd=site.directory, stdout=file, stderr=file) as process,
    ):
        try:
            with closing(HTTPConnection("127.0.0.1", port_of(process, output))) as connection:
                yield Gateway(site, connection)
        finally:
            process.terminate()


def port_of(process: subprocess.Popen[bytes], output: Path) -> int:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if found := LISTENING.search(output.read_text()):
            return int(found[1])
        time.sleep(0.02)
    raise RuntimeError(f"the gateway did not start: {output.read_text()}")
