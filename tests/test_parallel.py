import os
import time
from types import SimpleNamespace

import psutil

from paperlib.parallel import in_processes


def test_a_worker_that_loads_a_huge_model_on_a_later_input_is_not_restarted():
    def build():
        held = []  # each input adds a terabyte to what psutil, and so loky, reads
        psutil.Process.memory_info = lambda _: SimpleNamespace(rss=len(held) * 2**40)

        def work(_):
            held.append("a model")
            time.sleep(1.1 if len(held) == 2 else 0)  # loky looks once a second
            return os.getpid(), len(held)

        return work

    def inputs():
        while max(counts, default=0) < 3 and len(workers) <= 2:
            yield None

    workers, counts = set(), []
    for worker, count in in_processes(build, inputs(), workers=2):
        workers.add(worker)
        counts.append(count)
    assert max(counts) >= 3 and len(workers) <= 2
