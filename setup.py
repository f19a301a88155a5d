"""Maps the three source folders to their import names."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["fusion", "fusion.*"]), *find_packages("adapters"), "fusion_simulations"],
    package_dir={
        "fusion": "fusion",
        "fusion_adapters": "adapters/fusion_adapters",
        "fusion_simulations": "simulations",
    },
    package_data={"": ["py.typed", "*.toml", "static/*"]},
)
