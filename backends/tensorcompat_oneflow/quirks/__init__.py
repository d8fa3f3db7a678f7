"""The framework's known defects. Each file lists those of a group of ops in `QUIRKS`."""

import functools

from tensorcompat.extend import Quirk

quirk = functools.partial(Quirk, versions=("0.9.0",))
