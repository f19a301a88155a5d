"""The TOML configuration that serves live runs and replay."""

from fusion.runtime.config.loading import load_config
from fusion.runtime.config.root import Config

__all__ = ["Config", "load_config"]
