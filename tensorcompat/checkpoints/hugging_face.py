"""Hugging Face's folders, whose weights are one file or several shards with an index."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorcompat.checkpoints.archives import leaves_its_folder
from tensorcompat.checkpoints.reading import CheckpointFile, add, without_repeats
from tensorcompat.core.errors import FormatError

ReadFile = Callable[[CheckpointFile], Any]

LARGEST_INDEX = 64 * 2**20
# In the order in which transformers, diffusers and peft look. Each line's files are equivalent.
_USUAL = [
    [name + ending for name in names for ending in ("", ".index.json")]
    for names in (
        ("model.safetensors", "pytorch_model.bin"),
        ("diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"),
        ("adapter_model.safetensors", "adapter_model.bin"),
    )
]
# A variant is named as in model.safetensors.index.fp16.json.
_INDEX = re.compile(r"[^.].*\.(safetensors|bin)\.index(\.\w+)?\.json")
# Other .bin files hold a Trainer's arguments, or an optimiser.
_WEIGHTS = re.compile(r"[^.].*\.safetensors|(?!\.).*(pytorch|adapter)_model.*\.bin")
_SHARD = re.compile(r"-(\d{5,6})-of-(\d{5,6})(?=\.)")


def is_index(path: Path, head: bytes) -> bool:
    return path.suffix.lower() == ".json" or head.lstrip().startswith(b"{")


def holds_weights(folder: Path) -> bool:
    return bool(_files_in(folder) or _parts_of(folder))


def read_folder(source: CheckpointFile, read_file: ReadFile) -> Any:
    folder = source.path
    choices, parts = _choices_in(folder), _parts_of(folder)
    if not choices:
        raise FormatError(f"its weights are in the folders {parts}; give one of them")
    usual = next((names for names in _USUAL if not choices.keys().isdisjoint(names)), [*choices])
    chosen = next(name for name in usual if name in choices)
    if len(choices) > 1 and not any(chosen in names for names in _USUAL):
        raise FormatError(f"it holds several checkpoints, {[*choices]}; give one of them")
    if others := [*(name for name in choices if name not in usual), *parts]:
        source.notes.append(f"took {chosen}, and left out the weights in {others}")
    if _shard_number(chosen):
        return _merged(source, _complete(choices[chosen]), {}, read_file)
    if _INDEX.fullmatch(chosen):
        with source.reading(folder / chosen):
            return read_index(source, read_file)
    with source.reading(folder / chosen):
        return read_file(source)


def read_index(source: CheckpointFile, read_file: ReadFile) -> dict[str, Any]:
    places = _places(source.path)
    shards = [source.path.parent / name for name in dict.fromkeys(places.values())]
    if missing := [shard.name for shard in shards if not shard.exists()]:
        raise FormatError(f"{len(missing)} of its {len(shards)} shards are missing: {missing[:8]}")
    paths = {name: source.path.parent / shard for name, shard in places.items()}
    return _merged(source, shards, paths, read_file)


def note_if_shard(source: CheckpointFile) -> None:
    """For a file that was asked for by itself."""
    path = source.path
    if number := _shard_number(path.name):
        if number[1] > 1:
            source.notes.append(
                f"it is only shard {number[0]} of {number[1]}; give its folder for all the weights"
            )
        return
    for index in sorted(path.parent.glob("*.index*.json")):
        with suppress(FormatError, OSError):
            shards = set(_places(index).values())
            if path.name in shards and len(shards) > 1:
                source.notes.append(
                    f"it is only one shard of {len(shards)}; give {index.name} for all the weights"
                )


def _files_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.glob("*"))
        if (_WEIGHTS.fullmatch(path.name) or _INDEX.fullmatch(path.name)) and not path.is_dir()
    ]


def _parts_of(folder: Path) -> list[str]:
    """The folders with weights of their own, such as a pipeline's `unet`."""
    return [f"{path.name}/" for path in sorted(folder.glob("[!.]*")) if _files_in(path)]


def _choices_in(folder: Path) -> dict[str, list[Path]]:
    """Each checkpoint's files. Shards without an index stand under the name of the first."""
    files = _files_in(folder)
    indexed: set[str] = set()
    for index in (path for path in files if _INDEX.fullmatch(path.name)):
        with suppress(FormatError, OSError):  # It is reported if that index is chosen.
            indexed.update(_places(index).values())
    groups: dict[str, list[Path]] = {}
    for path in files:
        if path.name not in indexed or _INDEX.fullmatch(path.name):
            groups.setdefault(_SHARD.sub(r"-of-\2", path.name), []).append(path)
    return {paths[0].name: paths for paths in groups.values()}


def _shard_number(name: str) -> tuple[int, int] | None:
    match = _SHARD.search(name)
    return (int(match[1]), int(match[2])) if match else None


def _complete(shards: list[Path]) -> list[Path]:
    _, count = _shard_number(shards[0].name) or (1, 1)
    if len(shards) != count:
        raise FormatError(f"it has no shard index, and {len(shards)} of {count} shards")
    return shards


def _places(index: Path) -> dict[str, str]:
    """The shard of each tensor. It may be a link, as every file in Hugging Face's cache is."""
    if not index.is_file() or index.stat().st_size > LARGEST_INDEX:
        raise FormatError(f"a shard index must be a file of at most {LARGEST_INDEX >> 20} MiB")
    try:
        content = json.loads(index.read_bytes(), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its JSON is damaged ({error})") from None
    places = content.get("weight_map") if isinstance(content, dict) else None
    if not isinstance(places, dict) or not places:
        raise FormatError(
            "it is JSON, but has no weight_map as a shard index does; give its folder"
        )
    for name, shard in places.items():
        if not isinstance(shard, str) or not shard or leaves_its_folder(shard):
            raise FormatError(f"the shard of {name!r} must be a file in its folder; got {shard!r}")
    return places


def _merged(
    source: CheckpointFile, shards: Iterable[Path], places: dict[str, Path], read_file: ReadFile
) -> dict[str, Any]:
    """In the order of `places`, and then whatever else the shards hold."""
    found: dict[str, Any] = {}
    elsewhere = []
    for shard in shards:
        with source.reading(shard):
            content = read_file(source)
            if not isinstance(content, dict):
                raise FormatError("it is not a dict of tensors")
            for name, value in content.items():
                if places.get(name, shard) == shard:
                    add(found, name, value)
                else:
                    elsewhere.append(name)
    for name, shard in places.items():
        if name not in found:
            raise FormatError(f"it puts {name!r} in {shard.name}, which lacks it")
    if elsewhere:
        source.notes.append(f"left out copies of {elsewhere[:8]} in shards that it does not name")
    return {name: found[name] for name in places} | found
