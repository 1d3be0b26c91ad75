"""The MPS supervisor, asked as the node daemon asks it."""

import itertools
import json
import os
import signal
import socket
import subprocess

from cdi_host import BUILD, Host, children, wait_for


class Connection:
    def __init__(self, run_dir):
        folder = os.open(run_dir, os.O_PATH)  # The whole path may be too long for an address.
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        try:
            self.socket.connect(f"/proc/self/fd/{folder}/mps.sock")
        finally:
            os.close(folder)
        self.lines = self.socket.makefile()
        self.ids = itertools.count(1)

    def send(self, verb, device, **members):
        request = {"id": next(self.ids), "protocol": 1, "verb": verb, "device": device} | members
        self.socket.sendall(json.dumps(request).encode() + b"\n")

    def error(self):
        """Of the next reply, or None."""
        return json.loads(self.lines.readline()).get("error")

    def ask(self, verb, device, **members):
        self.send(verb, device, **members)
        return self.error()

    def close(self):
        self.lines.close()
        self.socket.close()


class Supervisor:
    """gpucarve mps on a driver root. All processes and mounts are in namespaces of their own."""

    def __init__(self, folder, root):
        self.root = root
        self.host = Host(folder)
        self.run_dir = folder / "run"
        self.log = folder / "supervisor.log"
        self.supervisor = self.connection = None
        self.clients = []

    def command(self):
        return [BUILD / "gpucarve", "mps", "--driver-root", self.root, "--run-dir", self.run_dir]

    def start(self, *wrapper):
        with self.log.open("w") as log:
            self.supervisor = subprocess.Popen([*self.host.enter, *wrapper, *self.command()], stderr=log)
        wait_for("the supervisor", lambda: "supervising" in self.log.read_text())
        self.connection = Connection(self.run_dir)

    def end(self, number=signal.SIGTERM):
        self.connection.close()
        os.kill(children(self.supervisor.pid)[0], number)
        return self.supervisor.wait(20)

    def ensure(self, device, **limits):
        return self.connection.ask("ensure", device, limits=limits)

    def stop(self, device):
        return self.connection.ask("stop", device)

    def home(self, device):
        return self.run_dir / "mps" / device

    def wait_running(self, times=1):
        wait_for("the daemons to answer", lambda: self.log.read_text().count("is running") >= times)

    def close(self):
        try:
            if self.supervisor and self.supervisor.returncode is None:
                assert self.end() == 0
        finally:
            self.host.close()
            for client in self.clients:
                client.communicate()
            print(self.log.read_text() if self.supervisor else "")
