"""The error on each shipped scenario of a level, beside the usual methods, as a Markdown table.

python benchmarks/accuracy.py
"""

import math
from statistics import fmean

from fusion.simulation.scenario import load_scenario
from fusion.simulation.scoring import score
from fusion.simulation.world import simulate

SCENARIOS = ("stuck", "drift", "offset", "noisy", "spikes", "silence", "wrong-unit", "steps", "reference", "greenhouse")
METHODS = ("mean", "median", "kalman")
SEEDS = range(1, 11)

if __name__ == "__main__":
    print("| Scenario | fusion | Mean ÷ fusion | Median ÷ fusion | Kalman ÷ fusion | Truths in the 95% interval |")
    print("|---|---|---|---|---|---|")
    for name in SCENARIOS:
        scenario = load_scenario(name)
        runs = [score(simulate(scenario, seed)) for seed in SEEDS]
        error = {method: math.sqrt(fmean(run.errors[method] ** 2 for run in runs)) for method in runs[0].errors}
        ratios = " | ".join(f"{error[method] / error['fusion']:.1f}" for method in METHODS)
        coverage = fmean(run.coverage for run in runs)
        print(f"| `{name}` | {error['fusion']:.2g} {scenario.estimate['unit']} | {ratios} | {coverage:.0%} |")
