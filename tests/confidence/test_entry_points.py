"""`learner =` reaches a third party's learners, which supply only a domain, a chart and an update."""

import json
import os

import pytest

from support import fusion

PACKAGE = """
import fusion.confidence as fc

class Tempering:
    domain, chart = fc.Additive(), fc.Simplex()

    def update(self, likelihood, beta, belief):
        weights = belief * likelihood**beta
        return weights / weights.sum()

class Precision:
    domain, chart = fc.Additive(), fc.Moments()

    def update(self, seen, beta, belief):
        gain = beta * belief.covariance / (beta * belief.covariance + seen.noise)
        return fc.Gaussian(belief.mean + gain[0] * (seen.value - belief.mean), (1 - gain) * belief.covariance)
"""
LEVEL = "learn = false\nprocess_noise = 1\nsensors = { a = { noise = 1 }, b = { noise = 2, trust = 0.5 } }"
STATE = 'kind = "state"\nstates = ["x", "y"]\nsensors = { c = {}, d = { error_rate = 0.3 } }'


def test_rewritten_kalman_and_bayes_give_what_the_shipped_ones_do(tmp_path):
    (tmp_path / "theirs.py").write_text(PACKAGE)
    (metadata := tmp_path / "theirs-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    entries = "[fusion.learners]\ntempering = theirs:Tempering\nprecision = theirs:Precision\n"
    (metadata / "entry_points.txt").write_text(entries)
    tables = {"kalman": LEVEL, "precision": LEVEL, "bayes": STATE, "tempering": STATE}
    config = "".join(f'[estimates.{name}]\nlearner = "{name}"\n{table}\n' for name, table in tables.items())
    (tmp_path / "fusion.toml").write_text(config)
    (tmp_path / "log.csv").write_text("time,a,b,c,d\n0,10,11,x,x\n1,12,15,y,x\n")

    result = fusion("replay", "log.csv", "-c", "fusion.toml", cwd=tmp_path, env={**os.environ, "PYTHONPATH": tmp_path})
    assert result.returncode == 0, result.stderr
    last = {record["estimate"]: record for record in map(json.loads, result.stdout.splitlines())}
    for key in ("value", "sd"):
        assert last["precision"][key] == pytest.approx(last["kalman"][key])
    assert last["tempering"]["probabilities"] == pytest.approx(last["bayes"]["probabilities"])
