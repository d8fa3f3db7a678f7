"""Pretrained models from Hugging Face. Each factory gives `(source, inputs, dynamic)`."""

from __future__ import annotations

from typing import Any

import numpy as np

import tensorcompat as tc

GPT2 = "distilbert/distilgpt2"
SENTENCES = ["The old framework still runs the model well.", "It is time to move."]


def _loaded(kind: str, name: str, **settings: Any) -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(name, **settings)


def _noise(*shape: int) -> Any:
    return tc.asarray(np.random.default_rng(0).standard_normal(shape, np.float32), "torch")


def resnet() -> tuple[Any, ...]:
    model = _loaded("AutoModelForImageClassification", "microsoft/resnet-50")
    return model, (_noise(1, 3, 224, 224),), None


def minilm() -> tuple[Any, ...]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    inputs = dict(_loaded("AutoTokenizer", name)(SENTENCES, padding=True, return_tensors="pt"))
    return _loaded("AutoModel", name), inputs, dict.fromkeys(inputs, 1)


def gpt2() -> tuple[Any, ...]:
    ids = _loaded("AutoTokenizer", GPT2)(SENTENCES[0], return_tensors="pt").input_ids
    return _loaded("AutoModelForCausalLM", GPT2, use_cache=False), (ids,), {0: 1}


def whisper() -> tuple[Any, ...]:
    model = _loaded("WhisperForConditionalGeneration", "openai/whisper-tiny", use_cache=False)
    start = tc.asarray([[50258, 50259, 50359, 50363, 440]], "torch")
    inputs = {"input_features": _noise(1, 80, 3000) / 3, "decoder_input_ids": start}
    return model, inputs, {"decoder_input_ids": 1}


def wav2vec2() -> tuple[Any, ...]:
    # In train mode, NumPy and Python draw which frames and layers it leaves out. No graph can.
    model = _loaded("AutoModelForCTC", "facebook/wav2vec2-base-960h", layerdrop=0, mask_time_prob=0)
    return model, (_noise(1, 16000),), {0: 1}


def greedy_text(net: Any, backend: str, count: int = 20) -> str:
    tokenizer = _loaded("AutoTokenizer", GPT2)
    ids = tokenizer("The best way to learn a language is").input_ids
    for _ in range(count):
        ids.append(int(tc.to_numpy(net(tc.asarray([ids], backend)).logits)[0, -1].argmax()))
    return str(tokenizer.decode(ids))


MODELS = {
    "microsoft/resnet-50": resnet,
    "sentence-transformers/all-MiniLM-L6-v2": minilm,
    GPT2: gpt2,
    "openai/whisper-tiny": whisper,
    "facebook/wav2vec2-base-960h": wav2vec2,
}
