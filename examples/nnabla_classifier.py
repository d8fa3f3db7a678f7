"""A small image classifier in plain nnabla, which the README ports to PyTorch.

tensorcompat port examples/nnabla_classifier.py:factory --to torch -o classifier/
"""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np


def classifier(image, test=True):
    h = F.relu(PF.convolution(image, 8, (3, 3), name="conv"))
    h = F.average_pooling(h, (2, 2))
    if not test:
        h = F.dropout(h, 0.25)
    return PF.affine(h, 10, name="scores")


def factory():
    """The model and an example of its inputs. Load a trained model's parameters here."""
    images = np.random.default_rng(0).random((2, 1, 28, 28), "float32")
    return classifier, (nn.Variable.from_numpy_array(images),)
