"""Objects of unknown classes matter only if a weight needs them, and none is ever made."""

import collections
import dataclasses
import datetime
import enum
import functools
import os
import pickle
import sys
import types

import numpy as np
import pytest
import torch

import tensorcompat as tc

ONE = np.ones(1, "float32")
STATE = {"w": torch.arange(3.0), "b": torch.ones(1)}
OPTIMISER = {"state": {0: {"step": torch.ones(1)}}, "param_groups": []}


class Split(enum.Enum):
    TRAIN = 1


class Attributes(dict):
    pass


class Names(list):
    pass


class Packed(torch.Tensor):
    pass


class Keywords:
    def __getnewargs_ex__(self):
        return (), {"rate": 1}


@dataclasses.dataclass
class Box:
    content: object


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.fixture(params=[(True, 2), (True, 5), (False, 2)], ids=["zip", "protocol 5", "legacy"])
def loaded(request, tmp_path):
    is_zip, protocol = request.param

    def load(content):
        options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
        torch.save(content, tmp_path / "last.ckpt", **options)
        return tc.load_weights(tmp_path / "last.ckpt")

    return load


def settings(marker):
    config = Box([])
    config.content.append({"parent": config, "siblings": config.content})
    return Attributes(
        loss=torch.nn.functional.mse_loss,
        criterion=torch.nn.L1Loss(),
        when=datetime.datetime(2024, 1, 2, tzinfo=datetime.timezone.utc),
        namespace=types.SimpleNamespace(rate=1),
        by_key={Split.TRAIN: 1, Box: 2, frozenset("ab"): 3},
        factory=functools.partial(torch.optim.Adam, lr=1),
        more=[config, Names("ab"), collections.deque([1]), Keywords(), "a".upper],
        dtypes=[torch.float8_e5m2, np.dtype([("a", "f4")]), np.datetime64(1, "s")],
        hostile=Call(os.mkdir, str(marker)),
    )


def test_objects_beside_the_weights_are_passed_over(loaded, tmp_path, recwarn):
    extras = settings(tmp_path / "made")
    loop = extras["more"][0].content
    found = loaded({"state_dict": STATE, "hyper_parameters": extras, "loop": loop})
    np.testing.assert_equal(found, tc.to_numpy(STATE))
    assert not recwarn and not (tmp_path / "made").exists()


@pytest.mark.parametrize("protocol", range(6))
def test_nothing_that_a_plain_pickle_names_is_imported(tmp_path, protocol):
    content = pickle.dumps({"model": {"w": ONE}, "args": settings(tmp_path / "made")}, protocol)
    (tmp_path / "p").write_bytes(content.replace(b"datetime", b"tabnanny"))
    assert tc.load_weights(tmp_path / "p") == {"w": ONE}
    assert "tabnanny" not in sys.modules and not (tmp_path / "made").exists()


def test_a_subclass_of_dict_is_read_as_a_dict(loaded):
    found = loaded(Attributes(model=Attributes(STATE), epoch=1))
    np.testing.assert_equal(found, tc.to_numpy(STATE))


def other_tensors():
    return {
        "_rebuild_sparse_tensor": torch.eye(2).to_sparse(),
        "_rebuild_qtensor": torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
        "_rebuild_meta_tensor": torch.nn.Parameter(torch.ones(2, device="meta")),
        "float8_e5m2": torch.ones(2).to(torch.float8_e5m2),
        "Packed": torch.ones(2).as_subclass(Packed),
        "Box": Box(torch.ones(2)),
    }


@pytest.mark.filterwarnings("ignore:.*(quantiz|TypedStorage)")
def test_tensors_that_cannot_be_read_matter_only_among_the_weights(loaded):
    for name, tensor in other_tensors().items():
        with pytest.warns(UserWarning, match=r"left out the tensors in 'extra' \(1\)"):
            assert list(loaded({"model": STATE, "extra": [tensor]})) == ["w", "b"]
        for content in ({**STATE, "x": tensor}, {"model": {"x": tensor}, "best": STATE}):
            with pytest.raises(tc.FormatError, match=f"x' needs '.*{name}"):
                loaded(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"model": torch.nn.Linear(1, 1), "optimizer": OPTIMISER}, "'model' needs.*Linear"),
        ({"model": torch.nn.Linear(1, 1), "best": torch.ones(1), "epoch": 1}, "'model' needs"),
        ({"generator": torch.nn.Linear(1, 1), "optimizer": OPTIMISER}, "'generator' needs"),
        ({"state_dict": {"w": Box(1)}, "optimizer": OPTIMISER}, "'state_dict.w' needs.*Box"),
        ({Split.TRAIN: STATE}, "needs.*Split"),
    ],
)
def test_the_rest_is_not_taken_for_weights_that_cannot_be_read(loaded, content, message):
    with pytest.raises(tc.FormatError, match=message):
        loaded(content)


def test_objects_among_the_weights_are_named(loaded, tmp_path):
    with pytest.warns(UserWarning, match=r"'state_dict.a._extra_state' \(.*Box\)"):
        assert list(loaded({"state_dict": {**STATE, "a._extra_state": Box(ONE)}})) == ["w", "b"]
    with pytest.warns(UserWarning, match=r"'loss' \(.*BCELoss\)"):
        assert list(loaded({"g": STATE, "loss": torch.nn.BCELoss(STATE["w"])})) == ["g.w", "g.b"]
    np.savez(tmp_path / "a.npz", w=ONE, config={"rate": 1})
    with pytest.warns(UserWarning, match="'config.npy' holds pickled objects"):
        assert tc.load_weights(tmp_path / "a.npz") == {"w": ONE}
