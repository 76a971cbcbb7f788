"""Ctrl-C in a kernel raises KeyboardInterrupt, whatever the kernel returns."""

import subprocess
import sys

SCRIPT = """
import signal, threading, time
import numpy as np
import causalbayes as cb

signal.signal(signal.SIGINT, signal.default_int_handler)
bound = cb.BGe().bind(cb.datasets.simulate(12, rows=5, interventions=300, random_seed=0).study())
local, parents = bound.component(0), np.arange(1, 12)
calls = [
    lambda: bound.state_probabilities(0, 0, parents),  # A named tuple of arrays.
    lambda: local.set_log_scores(0, parents[None]),  # An array.
]
for call in calls:
    call()
    for _ in range(20):
        main, deadline = threading.main_thread().ident, time.monotonic() + 10
        try:
            threading.Timer(0.01, signal.pthread_kill, (main, signal.SIGINT)).start()
            while time.monotonic() < deadline:
                call()
        except KeyboardInterrupt:
            print("interrupted")
"""


def test_ctrl_c_does_not_crash_the_process():
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("interrupted") > 30  # Python drops one that lands in a finaliser.
