"""docker-compose.yml without a Docker engine: each service's command, environment and health check as a process.

Only places change: host names and ports become loopback ones, and paths in a container become folders. PostgreSQL is
set up from the service's variables, as its image would do it.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import quote

from dashboard.demo.processes import Child, free_port, write_private
from tests.deploy.manual import ROOT, blocks, run
from tests.support.product import SCHEDWATCH
from tests.support.programs import program
from tests.support.services import Postgres

# Hands the arguments to the test, and runs what that answers.
DOCKER = r"""
docker() {
    local reply
    printf '%s\0' "$#" "$@" >&$CHANNEL
    IFS= read -r -d '' reply <&$CHANNEL
    bash -c "$reply"
}
"""


def prepare(folder):
    """A checkout's Compose files and a `kubeconfigs` folder, with the `.env` that the manual's commands write."""
    for name in ("docker-compose.yml", ".env.example"):
        shutil.copy(ROOT / name, folder)
    (folder / "kubeconfigs").mkdir(mode=0o700, exist_ok=True)
    run("sh", "-c", blocks("Compose")[0], cwd=folder)


def set_in_env_file(folder, **values):
    with (folder / ".env").open("a") as file:
        file.writelines(f"{name}='{value}'\n" for name, value in values.items())


def configure(folder, **variables):
    command = [program("docker-compose"), "config", "--format", "json"]
    env = {"HOME": str(folder), **variables}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60, check=False)


def services(folder, **variables):
    done = configure(folder, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]  # It prints a Compose file, with dollars doubled.


def image():
    """The Dockerfile's entry point and environment."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    last = dict(line.split(" ", 1) for line in text.splitlines() if re.match("[A-Z]+ ", line))
    return json.loads(last["ENTRYPOINT"]), dict(pair.split("=") for pair in last["ENV"].split())


class _Database(Postgres):
    def __init__(self, variables):
        super().__init__()
        self.user, self.password = variables["POSTGRES_USER"], variables["POSTGRES_PASSWORD"]

    def url(self, database="postgres"):
        return f"postgres://{self.user}:{quote(self.password, safe='')}@127.0.0.1:{self.port}/{database}"


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.services = services(folder)
        self.database = _Database(self.services["postgres"]["environment"])
        self.port, self.redis_port = int(self.services["web"]["ports"][0]["published"]), free_port()
        self.running = {}
        self.callback(lambda: self.stop(*reversed(self.running)))
        tools = folder / "bin"
        tools.mkdir()
        for name, flags in (
            ("redis-server", f'"$@" --bind 127.0.0.1 --port {self.redis_port}'),
            ("redis-cli", f'-p {self.redis_port} "$@"'),
        ):
            write_private(tools / name, f"#!/bin/sh\nexec {shlex.quote(str(program(name)))} {flags}\n").chmod(0o700)
        self._path = os.pathsep.join(map(str, (tools, SCHEDWATCH.parent, program("psql").parent, os.defpath)))

    def follow(self, commands, env=None):
        """Run commands of the manual in a shell whose `docker` is this class. Returns the finished process."""
        ours, theirs = socket.socketpair()
        log = self.folder / "shell.log"
        env = {**(env or {}), "PATH": self._path, "CHANNEL": str(theirs.fileno())}
        with ours, ours.makefile("rb") as calls, log.open("w") as output:
            with theirs:
                shell = subprocess.Popen(
                    ["bash", "-c", DOCKER + commands],
                    cwd=self.folder,
                    env=env,
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            words = iter(lambda: b"".join(iter(lambda: calls.read(1).strip(b"\0"), b"")).decode(), "")
            for count in words:
                ours.sendall(shlex.join(self._docker([next(words) for _ in range(int(count))])).encode() + b"\0")
        return subprocess.CompletedProcess(commands, shell.wait(), log.read_text())

    def _docker(self, words):
        match words:
            case ["compose", "build"]:
                pass  # The installed `schedwatch` stands in for the image.
            case ["compose", "up", "--detach", "--wait", *names] | ["compose", "up", "--build", _, "--wait", *names]:
                self.up(*(names or self.services))
            case ["compose", "stop", *names]:
                self.stop(*names)
            case ["compose", "down"]:
                self.stop(*reversed(self.running))
            case ["compose", "exec", "-T", name, *command]:
                assert name in self.running
                return self._inside(name, command)
            case ["compose", "run", "--rm", "-T", *rest]:
                setting, (name, *command) = (rest[1:2], rest[2:]) if rest[0] == "-e" else ([], rest)
                self.up(*self.services[name]["depends_on"])
                return self._inside(name, [*setting, *image()[0], *command])
            case _:
                raise AssertionError(f"No stand-in for docker {words}")
        return ["true"]

    def up(self, *names):
        for name in names:
            self._start(name)
        for name in names:
            self._await(name)

    def _start(self, name):
        if name in self.running:
            return
        service = self.services[name]
        self.up(*service.get("depends_on", ()))
        if name == "postgres":
            self.running[name] = [self.enter_context(self.database).child]
            run(*self._inside(name, ["createdb", self.database.user]))
            return
        shutil.rmtree(self.folder / "tmpfs" / name, ignore_errors=True)
        command = service["command"] if name == "redis" else [*image()[0], *service["command"]]
        self.running[name] = [
            Child(self._inside(name, command, replica), log=self.folder / f"{name}-{replica}.log", cwd=self.folder)
            for replica in range(service.get("deploy", {}).get("replicas", 1))
        ]

    def _await(self, name):
        for replica, child in enumerate(self.running[name]):
            if "restart" in self.services[name]:
                child.wait_until(lambda replica=replica: self.healthy(name, replica))
            else:
                assert child.process.wait(120) == 0, child.output()

    def healthy(self, name, replica=0):
        kind, *command = self.services[name]["healthcheck"]["test"]
        command = self._inside(name, ["sh", "-c", *command] if kind == "CMD-SHELL" else command, replica)
        return subprocess.run(command, capture_output=True, timeout=60, check=False).returncode == 0

    def stop(self, *names):
        for name in names:
            if name == "postgres":
                self.database.stop()
            for child in self.running.pop(name, ()):
                assert child.stop() == 0, child.output()

    def _inside(self, name, command, replica=0):
        service = self.services[name]
        variables = {key: value for key, value in service["environment"].items() if value is not None}
        if name == "postgres":  # In place of the container's socket, which needs no password.
            variables |= {"PGHOST": "127.0.0.1", "PGPORT": self.database.port, "PGPASSWORD": self.database.password}
        elif name != "redis":
            variables = image()[1] | variables
        mounts = {volume["target"]: volume["source"] for volume in service.get("volumes", ())}
        for path in (entry.partition(":")[0] for entry in service.get("tmpfs", ())):
            mounts[path] = self.folder / "tmpfs" / name / f"{replica}{path}"
            mounts[path].mkdir(parents=True, exist_ok=True)
        variables = {key: mounts.get(value, value) for key, value in variables.items()} | {"PATH": self._path}
        command = [mounts.get(word, word) for word in command]
        return ["env", "-i", *map(self._placed, (*(f"{key}={value}" for key, value in variables.items()), *command))]

    def _placed(self, word):
        places = {
            "@postgres:5432/": f"@127.0.0.1:{self.database.port}/",
            "@redis:6379/": f"@127.0.0.1:{self.redis_port}/",
            '"127.0.0.1", 8000': f'"127.0.0.1", {self.port}',
        }
        for old, new in places.items():
            word = word.replace(old, new)
        return {"0.0.0.0": "127.0.0.1", "8000": str(self.port)}.get(word, word)
