import os
import subprocess
import sys
from pathlib import Path

import pytest

COMPILE = """
from acsfcm.core.compiling import all_at_once, all_kernels
with all_at_once():
    for kernel in all_kernels():
        kernel.compile()
"""


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; tests that want it skip without it."""
    if "ACSFCM_DATA" not in os.environ:
        pytest.skip("ACSFCM_DATA is not set")
    return Path(os.environ["ACSFCM_DATA"])


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a browser, a server or a retry."""
    return min(os.cpu_count() or 1, 8) + 1


def pytest_configure(config):
    """Kernels are compiled once, before any workers start, into a cache that a test can copy."""
    if not hasattr(config, "workerinput"):
        os.environ["NUMBA_CACHE_DIR"] = str(config.rootpath / ".pytest_cache/numba")
        subprocess.run([sys.executable, "-c", COMPILE], check=True, capture_output=True)
