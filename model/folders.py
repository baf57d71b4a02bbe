"""Where a user's own files are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return _own_folder("XDG_CACHE_HOME", "~/.cache")


def state_folder() -> Path:
    return _own_folder("XDG_STATE_HOME", "~/.local/state")


def _own_folder(variable: str, usual: str) -> Path:
    # Unlike Path.expanduser, this does not raise for a user with no home.
    return Path(os.environ.get(variable) or os.path.expanduser(usual), "firstfault")  # noqa: PTH111
