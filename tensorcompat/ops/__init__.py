"""The ops, a file for each family.

The families need each other, so they call ops as `ops.name`, which is looked up when it runs.
"""

from typing import TYPE_CHECKING

from tensorcompat.core.dispatch import OPS as _OPS
from tensorcompat.ops.activations import *
from tensorcompat.ops.arithmetic import *
from tensorcompat.ops.attention import *
from tensorcompat.ops.bags import *
from tensorcompat.ops.bitwise import *
from tensorcompat.ops.convolution import *
from tensorcompat.ops.convolution_transposed import *
from tensorcompat.ops.counting import *
from tensorcompat.ops.creation import *
from tensorcompat.ops.ctc import *
from tensorcompat.ops.deformable import *
from tensorcompat.ops.directions import *
from tensorcompat.ops.distances import *
from tensorcompat.ops.divergences import *
from tensorcompat.ops.dropout import *
from tensorcompat.ops.einsum import *
from tensorcompat.ops.elementary import *
from tensorcompat.ops.fourier import *
from tensorcompat.ops.gamma import *
from tensorcompat.ops.gathering import *
from tensorcompat.ops.grids import *
from tensorcompat.ops.indexing import *
from tensorcompat.ops.linear_algebra import *
from tensorcompat.ops.logic import *
from tensorcompat.ops.losses import *
from tensorcompat.ops.max_pooling import *
from tensorcompat.ops.normalization import *
from tensorcompat.ops.ordering import *
from tensorcompat.ops.padding import *
from tensorcompat.ops.patches import *
from tensorcompat.ops.pieces import *
from tensorcompat.ops.pooling import *
from tensorcompat.ops.products import *
from tensorcompat.ops.quantiles import *
from tensorcompat.ops.random import *
from tensorcompat.ops.recurrent import *
from tensorcompat.ops.reductions import *
from tensorcompat.ops.regions import *
from tensorcompat.ops.resampling import *
from tensorcompat.ops.rounding import *
from tensorcompat.ops.scans import *
from tensorcompat.ops.scatters import *
from tensorcompat.ops.searching import *
from tensorcompat.ops.shapes import *
from tensorcompat.ops.signal import *
from tensorcompat.ops.softmax import *
from tensorcompat.ops.special import *
from tensorcompat.ops.statistics import *
from tensorcompat.ops.suppression import *
from tensorcompat.ops.unpooling import *
from tensorcompat.ops.views import *

# Type checkers follow the star imports, and would take a computed list for an empty one.
if not TYPE_CHECKING:
    __all__ = sorted(_OPS)
