"""Steady traffic through replicas, for tests of what must go unnoticed."""

import collections
import contextlib
import secrets
import threading

from ..wait import wait_for


def make_key():
    return f"vaultproxy-key-v1:{secrets.token_hex(32)}\n"


class Traffic:
    """Calls STEP(replica) in a thread for each of REPLICAS, and keeps what it raises."""

    MOST_STEPS = 100_000

    def __init__(self, replicas, step):
        self.failures = []
        self.in_service = set(replicas)
        self._steps = collections.Counter()
        self._ended = threading.Event()
        self._busy = {replica: threading.Lock() for replica in replicas}
        self._threads = [threading.Thread(target=self._run, args=[replica, step], daemon=True)
                         for replica in replicas]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self.go_on()

    def __exit__(self, *exception):
        self._ended.set()
        for thread in self._threads:
            thread.join()
        assert self.failures == []

    def _run(self, replica, step):
        while not self._ended.wait(0.005) and self._steps[replica] < self.MOST_STEPS:
            with self._busy[replica]:
                if replica in self.in_service:
                    try:
                        step(replica)
                    except Exception as failure:
                        self.failures.append(failure)
                    self._steps[replica] += 1

    def go_on(self, steps=3):
        """Returns once each replica that is in service has had STEPS more."""
        before = self._steps.copy()
        wait_for(lambda: all(self._steps[each] >= before[each] + steps for each in self.in_service),
                 "more traffic")
        return self

    @contextlib.contextmanager
    def without(self, replica):
        """Meanwhile REPLICA gets nothing new, as when a load balancer has taken it out."""
        self.in_service = self.in_service - {replica}
        with self._busy[replica]:
            pass
        yield
        self.in_service = self.in_service | {replica}
