import logging
import os
import shutil
from collections import Counter

import pytest

from fusion.engine.estimator import Estimator
from support import Mosquitto, Processes

# The tests start hundreds of processes, each of which would otherwise compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="a missing Mosquitto or browser is a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _own_log():
    """A command that is run in this process sets up the log, which would reach whichever test comes next."""
    yield
    log = logging.getLogger("fusion")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def calls(monkeypatch):
    """Counts the engine's costly steps, or is `None` where compiled code calls them directly."""
    if not hasattr(Estimator.update, "__code__"):
        return None
    counted = Counter()

    def counting(method):
        return lambda *given: counted.update([method.__name__]) or method(*given)

    for name in ("update", "checkpoint", "rollback"):
        monkeypatch.setattr(Estimator, name, counting(getattr(Estimator, name)))
    return counted


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.kill_all()


@pytest.fixture
def mosquitto(tmp_path, processes):
    """A real broker on a free loopback port, already running."""
    if not all([Mosquitto.program(), shutil.which("mosquitto_pub"), shutil.which("mosquitto_sub")]):
        pytest.skip("needs Mosquitto and its clients: apt install mosquitto mosquitto-clients")
    broker = Mosquitto(tmp_path, processes)
    broker.start()
    return broker
