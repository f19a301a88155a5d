"""Maps the three source folders to their import names, and compiles the hot modules where it can.

FUSION_COMPILE=0 never compiles. FUSION_COMPILE=1 insists, and fails where there is no compiler.
"""

import os
import sys
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

# What runs for every reading. The same source is installed beside the compiled form, and works without it.
COMPILED = [
    "adapters/fusion_adapters/csv_writer.py",
    "fusion/confidence/floats.py",
    "fusion/engine/channel.py",
    "fusion/engine/estimator.py",
    "fusion/engine/finite.py",
    "fusion/engine/gathering.py",
    "fusion/engine/hindsight.py",
    "fusion/engine/manager.py",
    "fusion/engine/member.py",
    "fusion/engine/observation.py",
    "fusion/engine/packed.py",
    "fusion/engine/packing.py",
    "fusion/engine/plain.py",
    "fusion/engine/record.py",
    "fusion/engine/roster.py",
    "fusion/engine/saving.py",
    "fusion/engine/timeline.py",
    "fusion/filtering/angles.py",
    "fusion/filtering/belief.py",
    "fusion/filtering/constant_velocity.py",
    "fusion/filtering/declared.py",
    "fusion/filtering/innovation.py",
    "fusion/filtering/learned_trust.py",
    "fusion/filtering/loop.py",
    "fusion/filtering/motion.py",
    "fusion/kinds/attitude/*.py",
    "fusion/kinds/level/association.py",
    "fusion/kinds/level/ballot.py",
    "fusion/kinds/level/bank.py",
    "fusion/kinds/level/baseline.py",
    "fusion/kinds/level/calibration.py",
    "fusion/kinds/level/comparison.py",
    "fusion/kinds/level/conflict.py",
    "fusion/kinds/level/consensus.py",
    "fusion/kinds/level/diagnosis.py",
    "fusion/kinds/level/flatline.py",
    "fusion/kinds/level/group.py",
    "fusion/kinds/level/health.py",
    "fusion/kinds/level/hindsight.py",
    "fusion/kinds/level/lag.py",
    "fusion/kinds/level/learned.py",
    "fusion/kinds/level/method.py",
    "fusion/kinds/level/miss.py",
    "fusion/kinds/level/noise.py",
    "fusion/kinds/level/offset.py",
    "fusion/kinds/level/reasons.py",
    "fusion/kinds/level/regression.py",
    "fusion/kinds/level/roughness.py",
    "fusion/kinds/level/running.py",
    "fusion/kinds/level/source.py",
    "fusion/kinds/level/stored.py",
    "fusion/kinds/position/*.py",
    "fusion/runtime/offline/hindsight/backward.py",
    "fusion/runtime/offline/hindsight/pages.py",
    "fusion/runtime/offline/hindsight/runs.py",
    "fusion/runtime/offline/observing.py",
    "fusion/runtime/offline/rows.py",
    "fusion/runtime/offline/vectors.py",
    "fusion/runtime/routing/route.py",
    "fusion/trust/consensus.py",
    "fusion/trust/cusum.py",
    "fusion/trust/health.py",
    "fusion/trust/noise.py",
    "fusion/trust/outliers.py",
    "fusion/trust/presence.py",
    "fusion/trust/repeats.py",
    "fusion/trust/shift.py",
]
# A wildcard leaves out these parts of a kind, which run once or need numpy.
PLAIN = {"__init__", "config", "hindsight", "inertial", "kind", "simulated"}
C_OPTIONS = [
    "-ffp-contract=off",  # fused multiply-add would round otherwise than Python does, and change the results' bits
    "-fvisibility=hidden",  # lets the compiler inline the modules' functions
    "-Wno-error",
]
CHOICE = os.environ.get("FUSION_COMPILE", "")


class BuildIfPossible(build_ext):
    """Compiles every module or none, since they call each other directly."""

    def run(self):
        try:
            super().run()
        except (BaseError, CCompilerError, OSError) as error:
            if CHOICE == "1":
                raise
            print(f"warning: installing plain Python, which is slower, because compiling failed: {error}")
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)
            self.extensions.clear()


def extensions():
    # In an editable install, compiled modules would hide every later edit.
    is_wanted = CHOICE == "1" or (CHOICE != "0" and "bdist_wheel" in sys.argv)
    if not is_wanted or sys.implementation.name != "cpython":
        return []
    from mypyc.build import mypycify

    os.environ["MYPYPATH"] = "adapters"
    found = [(path, "*" in pattern) for pattern in COMPILED for path in sorted(Path().glob(pattern))]
    paths = [str(path) for path, is_wild in found if not (is_wild and path.stem in PLAIN)]
    # A build has none of the project's dependencies, so only the compiled modules are checked.
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "--no-site-packages"]
    modules = mypycify([*options, *paths], opt_level="2", debug_level="0", group_name="fusion.compiled")
    if os.name == "posix":
        for module in modules:
            module.extra_compile_args = [*module.extra_compile_args, *C_OPTIONS]
    return modules


setup(
    packages=[
        *find_packages(include=["fusion", "fusion.*"]),
        *find_packages("adapters"),
        "fusion.web.static",
        "fusion_simulations",
    ],
    package_dir={
        "fusion": "fusion",
        "fusion_adapters": "adapters/fusion_adapters",
        "fusion_simulations": "simulations",
    },
    package_data={"": ["py.typed", "*.toml"], "fusion.web.static": ["*"]},
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildIfPossible},
)
