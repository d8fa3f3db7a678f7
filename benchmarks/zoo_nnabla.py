"""Third-party nnabla models, from nnabla-rl 0.16.0 and xumx-unofficial 0.2.0.

Each factory returns a function of Variables and its example inputs. The weights are seeded.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import nnabla as nn
import numpy as np

Example = tuple[Callable[..., Any], tuple[Any, ...]]

ACTIONS = 6
FRAMES = (4, 84, 84)
# Called with `test=True`, which a port cannot change.
EVAL_ONLY = {"X-UMX"}


def _variable(array: Any) -> Any:
    return nn.Variable.from_numpy_array(np.asarray(array, np.float32))


def _seeded() -> np.random.Generator:
    nn.seed(0)
    np.random.seed(0)
    return np.random.default_rng(0)


def _started(source: Callable[..., Any], inputs: tuple[Any, ...], scope: Any) -> Example:
    """Makes the parameters. A table or bias that starts as zeros would hide a wrong index."""
    source(*inputs)
    generator = np.random.default_rng(1)
    with nn.parameter_scope("", scope):
        for parameter in nn.get_parameters().values():
            if not parameter.d.any():
                parameter.d = generator.normal(0, 0.02, parameter.shape)
    return source, inputs


def dqn() -> Example:
    from nnabla_rl.models import DQNQFunction

    generator, scope, model = _seeded(), OrderedDict(), DQNQFunction("q", ACTIONS)

    def dqn(state: Any) -> Any:
        with nn.parameter_scope("", scope):
            return model.all_q(state)

    return _started(dqn, (_variable(generator.random((2, *FRAMES))),), scope)


def recurrent_dqn() -> Example:
    from nnabla_rl.models import DRQNQFunction

    generator, scope, model = _seeded(), OrderedDict(), DRQNQFunction("q", ACTIONS)

    def recurrent_dqn(state: Any, hidden: Any, cell: Any) -> Any:
        model.set_internal_states({"lstm_hidden": hidden, "lstm_cell": cell})
        with nn.parameter_scope("", scope):
            return model.all_q(state), *model.get_internal_states().values()

    arrays = generator.random((2, 1, 84, 84)), *generator.normal(0, 0.5, (2, 2, 512))
    return _started(recurrent_dqn, tuple(map(_variable, arrays)), scope)


def decision_transformer() -> Example:
    import nnabla_rl
    from nnabla_rl.models import AtariDecisionTransformer

    generator, scope, steps, longest = _seeded(), OrderedDict(), 4, 100
    model = AtariDecisionTransformer("pi", ACTIONS, max_timestep=longest, context_length=30)

    def decision_transformer(states: Any, actions: Any, returns: Any, timesteps: Any) -> Any:
        with nn.parameter_scope("", scope), nnabla_rl.eval_scope():
            return model.pi(states, actions, returns, timesteps)._distribution

    arrays = (
        generator.random((2, steps, *FRAMES)),
        generator.integers(ACTIONS, size=(2, steps, 1)),
        generator.random((2, steps, 1)),
        generator.integers(longest, size=(2, 1, 1)),
    )
    return _started(decision_transformer, tuple(map(_variable, arrays)), scope)


def x_umx() -> Example:
    from xumx.model import OpenUnmix_CrossNet

    generator, scope = _seeded(), OrderedDict()
    with nn.parameter_scope("", scope):
        model = OpenUnmix_CrossNet(max_bin=1487)
    model.is_predict = True

    def x_umx(audio: Any) -> Any:
        with nn.parameter_scope("", scope):
            return model(audio, test=True)

    return _started(x_umx, (_variable(generator.normal(0, 0.1, (1, 2, 4096))),), scope)


MODELS: dict[str, Callable[[], Example]] = {
    "DQN": dqn,
    "Recurrent DQN": recurrent_dqn,
    "Decision transformer": decision_transformer,
    "X-UMX": x_umx,
}
