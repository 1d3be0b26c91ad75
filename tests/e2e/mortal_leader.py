"""A controller that leads through a proxy, so that a test can refuse its writes or kill it at one."""

import itertools
import os
import signal

from .harness import wait_for
from .harness.release import scrape
from .replicas import LEASE

METRICS_PORT = 9446


class MortalLeader:
    """A leader that is killed at one of its writes, and is then replaced."""

    def __init__(self, release, replicas, proxy, folder):
        kubeconfig = folder / "kubeconfig"
        kubeconfig.write_text(kubeconfig.read_text().replace(":6443", f":{proxy.port}"))
        self.release, self.proxy = release, proxy
        self.daemon = replicas.add(f"--metrics-listen=127.0.0.1:{METRICS_PORT}")
        self.died, self.lives = False, 1
        self.start()

    def start(self):
        self.release.api.delete("leases", LEASE)
        self.daemon.start()
        wait_for("it to lead", lambda: scrape(self.release.cluster, "127.0.0.1", METRICS_PORT)["leader"])

    def _die_when(self, is_last, delivered):
        """The write at which it dies reaches the API server or not. Later ones never do."""
        pid = self.daemon.pid

        def rule(call):
            if call.method == "GET" or "/leases" in call.path:
                return None
            if self.died:
                return 503
            if not is_last(call):
                return None
            os.kill(pid, signal.SIGKILL)
            self.died = True
            return None if delivered else 503

        self.proxy.rule = rule

    def die_at(self, write, namespace, delivered):
        """`write` is the method, the resource, and whether it is to the status."""

        def is_last(call):
            rest = call.path.partition(f"/namespaces/{namespace}/")[2]
            return (call.method, rest.split("/")[0], rest.endswith("/status")) == write

        self._die_when(is_last, delivered)

    def die_at_nth_write(self, nth, delivered):
        """Events do not count."""
        count = itertools.count(1)
        self._die_when(lambda call: not call.path.endswith("/events") and next(count) == nth, delivered)

    def spare(self):
        """Gives whether that came too late."""
        with self.proxy.lock:
            self.proxy.rule = lambda call: None
            return self.died

    def replace(self):
        wait_for("the leader to die", lambda: self.died)
        self.daemon.wait_exit()
        self.spare()
        self.died, self.lives = False, self.lives + 1
        self.start()
