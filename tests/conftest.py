import os

import pytest
from hypothesis import settings

from commands import Shell

# Tests run side by side, on few cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# They start hundreds of interpreters.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as shell:
        yield shell
