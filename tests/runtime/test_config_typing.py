import pytest

from fusion import BeliefManager, Observation
from fusion.runtime.config import load_config
from fusion_adapters.outputs import FileSink


def load(tmp_path, keys):
    path = tmp_path / "fusion.toml"
    path.write_text(f"[estimates.air.sensors]\na = {{ {keys} }}\n")
    return load_config(path)


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ('topic = "a",\n field = "t"', "on one line"),
        ("reference = True", "small letters"),
        ('topic: "a"', "no colon"),
        ("noise = 0,1", "with a point"),
        ('topic = "a:b{", timeout = 5m', "in quotes"),
        ("topic = lab/a", "in quotes"),
    ],
)
def test_a_habit_from_another_language_gets_its_fix(tmp_path, keys, fix):
    with pytest.raises(ValueError, match=f"line 2.*{fix}"):
        load(tmp_path, keys)


@pytest.mark.parametrize(
    ("text", "seconds"), [("1 hour 5 minutes", 3900), ("1w", 604_800), ("1m5s", 65), ("5ms", 0.005)]
)
def test_durations_may_be_spelled_out(tmp_path, text, seconds):
    assert load(tmp_path, f'timeout = "{text}"').estimates["air"].sensors["a"].timeout == seconds


async def test_a_file_sink_writes_beside_the_configuration(tmp_path):
    config = load(tmp_path, "")
    batches = [BeliefManager(config.to_engine()).observe(Observation("a", 20, 0))]

    class Outbox:
        async def take(self):
            return batches.pop()

    with pytest.raises(IndexError):
        await FileSink({"path": "records.jsonl"}, config).run(Outbox())
    assert '"value": 20' in (tmp_path / "records.jsonl").read_text()
