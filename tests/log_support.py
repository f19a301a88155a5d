"""Reads and replays logs within the test's own process."""

from dataclasses import dataclass
from pathlib import Path

from fusion.engine.record import Record
from fusion.runtime.adapters import LogOptions
from fusion.runtime.config import load_config
from fusion.runtime.offline.defaults import default_config
from fusion.runtime.offline.logs import Logs, read_logs
from fusion.runtime.offline.replay import observations, options_for, replay, summary
from fusion.runtime.tally import Tally

T0 = 1_773_144_000


@dataclass
class Read:
    logs: Logs
    tally: Tally
    notices: list

    @property
    def rows(self):
        """(seconds after T0, name, value), in order of time and then of name."""
        return sorted(((s.time - T0, s.name, s.value) for s in self.logs.samples()), key=lambda row: row[:2])

    @property
    def units(self):
        return {name: sensor.unit for name, sensor in self.logs.sensors.items()}

    @property
    def said(self):
        return "\n".join(self.notices)


class Folder:
    def __init__(self, path):
        self.path = path

    def save(self, *contents):
        paths = [c if isinstance(c, Path) else self.path / f"log{n}" for n, c in enumerate(contents)]
        for path, content in zip(paths, contents, strict=True):
            if path is not content:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return paths

    def read(self, *contents, **options):
        tally, notices = Tally(), []
        return Read(
            read_logs(self.save(*contents), LogOptions(notice=notices.append, **options), tally), tally, notices
        )

    def route(self, *contents, config=None, sensors=None, **options):
        if config is not None:
            (self.path / "fusion.toml").write_text(config, encoding="utf-8")
            config = load_config(self.path / "fusion.toml")
        self.tally, self.unread = Tally(), Tally()
        logs = read_logs(self.save(*contents), options_for(config, LogOptions(**options)), self.unread)
        self.config = config or default_config(logs, sensors)
        return list(observations(logs, self.config, self.tally))

    def replay(self, *contents, **settings):
        outputs = replay(self.route(*contents, **settings), self.config, self.tally)
        records = [output for output in outputs if isinstance(output, Record)]
        self.summary = summary(self.tally, self.unread, len(records))
        return records
