"""A real daemon restarts after the files and packages that its recorded configuration names have gone."""

import contextlib
import os
import shutil

import pytest

import endurance
from fusion.runtime.journal.inputs import Batch, decode
from fusion.runtime.journal.store import Kind, Reader
from support import Mosquitto, eventually, fusion

pytestmark = pytest.mark.skipif(not Mosquitto.program(), reason="needs Mosquitto: apt install mosquitto")

MODEL = """
from fusion import Model
model = Model(initial=[0], covariance=1e9, move=lambda x, _: x, process_noise=0, readouts={"a": lambda x: x[0]})
"""
PACKAGE = f"""{MODEL}
from fusion.confidence import Kalman as Learner
from fusion_adapters.payloads import AutoDecoder as Format
"""
ENTRY_POINTS = "[fusion.learners]\ntheirs = theirs:Learner\n[fusion.formats]\ntheirs = theirs:Format\n"


def counter(name, keys="process_noise = 0", sensor='topic = "s/a"'):
    """An estimate whose sd is 1/√n, which shows any reading that is lost or counted twice."""
    return f'[estimates.{name}]\nlearn = false\n{keys}\nsensors.a = {{ {sensor}, noise = 1, timeout = "1h" }}\n'


def model(source, name="tank"):
    return counter(name, f'kind = "model"\nmodel = "{source}:model"')


def counts(records):
    sds = {name: record["sd"] for name, record in records.items() if record.get("sd")}
    return {name: round((sd[0] if isinstance(sd, list) else sd) ** -2) for name, sd in sds.items()}


class Project(endurance.Site):
    sent = 0

    def feed(self, readings=5):
        """Returns once they are in the journal, so that the broker cannot make up for a restart that drops them."""
        for _ in range(readings):
            self.send("a", 20 + self.sent, timed=True).wait_for_publish()
            self.sent += 1
        eventually(lambda: self.journalled() >= self.sent)

    def journalled(self):
        with contextlib.closing(Reader(self.state)) as reader:
            rows = [row for row in reader.rows(1) if row.kind is Kind.INPUTS]
        return sum(len(entry.messages) for row in rows for entry in decode(row.data) if isinstance(entry, Batch))

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def has_lost_nothing(self):
        eventually(lambda: counts(self.records) == {"mean": self.sent, "tank": self.sent})

    def move(self, name):
        self.file = self.file.parent.rename(self.file.parent.with_name(name)) / self.file.name


@pytest.fixture
def project(tmp_path, processes):
    with contextlib.closing(Project(tmp_path, processes).open()) as opened:
        opened.file = tmp_path / "project" / "fusion.toml"
        opened.file.parent.mkdir()
        yield opened


def with_model_in(project, file):
    for old in project.file.parent.glob("*.py"):
        old.unlink()
    project.file.with_name(file).write_text(MODEL)
    project.configure(counter("mean") + model(file))


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_renamed_model_and_a_moved_project_lose_nothing(project, end):
    with_model_in(project, "old.py")
    project.start()
    project.feed()
    getattr(project, end)()
    with_model_in(project, "new.py")

    refused = fusion("replay", project.state)
    assert refused.returncode == 2 and "old.py" in refused.stderr and "-c FILE" in refused.stderr
    assert "damaged" not in refused.stderr
    assert counts(project.replayed()) == {"mean": 5, "tank": 5}

    project.start()
    project.says("tank cannot be built as it was recorded, and is taken as it is declared now")
    project.feed()
    project.has_lost_nothing()
    getattr(project, end)()

    project.move("elsewhere")
    project.start()
    project.feed()
    project.has_lost_nothing()
    project.stop()
    assert "cannot be built" not in project.daemon.output()
    assert project.replayed() == project.records


def test_uninstalled_packages_in_a_reload_after_the_last_snapshot_lose_nothing(project, tmp_path):
    (metadata := tmp_path / "site" / "theirs-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "site" / "theirs.py").write_text(PACKAGE)
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])])
    with_model_in(project, "tank.py")
    project.start()
    project.feed()
    project.stop()

    # A start under another configuration records a snapshot and then a reload.
    project.configure(
        counter("mean")
        + model("theirs")
        + model("theirs", "dropped")
        + counter("decoded", sensor='topic = "s/a", format = "theirs"')
        + counter("learned", 'process_noise = 0\nlearner = "theirs"')
    )
    project.start(env=os.environ | {"PYTHONPATH": path})
    project.feed()
    project.kill()

    shutil.rmtree(tmp_path / "site")
    project.configure(counter("mean") + model("tank.py") + counter("decoded") + counter("learned"))
    project.start()
    project.says("dropped cannot be built as it was recorded, and is left out")
    project.feed(1)
    project.has_counted(11)
    project.stop()
    expected = {"mean": 11, "tank": 11, "decoded": 6, "learned": 6}
    eventually(lambda: counts(project.records).items() >= expected.items())
    assert project.replayed() == {name: project.records[name] for name in expected}
