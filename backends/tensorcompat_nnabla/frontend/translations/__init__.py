"""The translations, a file for each family. Importing a file registers its functions."""

from tensorcompat.extend import import_folder
from tensorcompat_nnabla.frontend.table import TRANSLATIONS

import_folder(__name__)

__all__ = ["TRANSLATIONS"]
