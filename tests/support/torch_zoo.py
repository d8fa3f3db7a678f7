"""Small versions of real architectures. Each function gives (model, inputs, dynamic)."""

import torch
import transformers

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}


def _tokens(*shape):
    return torch.randint(3, 40, shape)


def resnet():
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 16], depths=[1, 1], num_labels=5
    )
    return transformers.ResNetForImageClassification(config), (torch.randn(1, 3, 24, 24),), None


def bert():
    config = transformers.BertConfig(vocab_size=40, max_position_embeddings=16, **SMALL)
    mask = torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    inputs = {"input_ids": _tokens(2, 6), "attention_mask": mask}
    return transformers.BertModel(config), inputs, dict.fromkeys(inputs, 1)


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=40,
        n_positions=16,
        n_embd=16,
        n_layer=1,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    inputs = {"input_ids": _tokens(1, 5), "attention_mask": torch.ones(1, 5).long()}
    return transformers.GPT2LMHeadModel(config), inputs, dict.fromkeys(inputs, 1)


def whisper():
    sides = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.WhisperConfig(
        vocab_size=40,
        num_mel_bins=8,
        d_model=16,
        max_source_positions=10,
        max_target_positions=16,
        dropout=0.1,
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sides.items()},
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0),
        decoder_start_token_id=1,
    )
    inputs = {"input_features": torch.randn(1, 8, 20), "decoder_input_ids": _tokens(1, 4)}
    return transformers.WhisperForConditionalGeneration(config), inputs, {"decoder_input_ids": 1}


def wav2vec2():
    config = transformers.Wav2Vec2Config(
        vocab_size=12,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        mask_time_prob=0.0,
        layerdrop=0.0,
        **SMALL,
    )
    return transformers.Wav2Vec2ForCTC(config), (torch.randn(1, 120),), {0: 1}
