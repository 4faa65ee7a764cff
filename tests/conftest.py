import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EMBRYOSTREAM_REAL_DATA")
    if not folder:
        pytest.skip("set EMBRYOSTREAM_REAL_DATA to the folder of real frames")
    return Path(folder).resolve()
