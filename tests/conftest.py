import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; tests that want it skip without it."""
    if "ACSFCM_DATA" not in os.environ:
        pytest.skip("ACSFCM_DATA is not set")
    return Path(os.environ["ACSFCM_DATA"])
