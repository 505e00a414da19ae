import os
import sys

import pytest
from hypothesis import settings

# Tests run side by side, on few cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# As in an activated environment, so that an example's `python3` has its packages.
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
# They start hundreds of interpreters.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These are slow as a whole, and need the `lm` and `ray` extras even to be imported.
HEAVY = (
    "test_architectures.py",
    "test_causal_lm.py",
    "test_ray.py",
    "test_reward.py",
    "test_stored_language_models.py",
)


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name in HEAVY and config.option.markexpr == "not slow" else None


def pytest_itemcollected(item):
    if item.path.name in HEAVY:
        item.add_marker("slow")


@pytest.fixture
def shell(tmp_path):
    from benchmarks.shared.commands import Shell  # It needs psutil, which the tests of the core do without.

    with Shell(tmp_path) as shell:
        yield shell
