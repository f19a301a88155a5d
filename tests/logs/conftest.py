import logging

import pytest

from log_support import Folder


@pytest.fixture
def folder(tmp_path, caplog):
    caplog.set_level(logging.INFO, "fusion")
    return Folder(tmp_path)
