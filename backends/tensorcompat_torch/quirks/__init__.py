"""The framework's known defects. Each file lists those of a group of ops in `QUIRKS`."""

import functools

from tensorcompat.extend import Quirk

quirk = functools.partial(Quirk, versions=("2.8.0", "2.13.0", "2.14.1", "2.16.0"))
