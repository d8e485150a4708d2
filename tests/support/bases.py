"""This module makes tiny tokenizers and models with the shapes of well-known ones."""

import json
import random

import torch
import transformers
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from pipelines.models.chat import CHATML
from tests.support.texts import sentences

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CHAT_TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"
TERMS = [
    *("tachycardia", "metformin", "heart attack", "Ménière", "Sjögren syndrome", "HbA1c", "ACE"),
    *("COVID-19", "β-blocker", "Guillain-Barré", "Crohn's disease", "café au lait", "5-HT", "CD4+"),
    *("मधुमेह", "糖尿病", "инфаркт миокарда", "St. John's wort", "naïve T cell", "pembrolizumab"),
]
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
GATED = {**SHAPE, "intermediate_size": 64, "num_key_value_heads": 1, "max_position_embeddings": 64}


def greek(count, seed=0):
    """Return sentences in letters that no base here has a token for."""
    table = str.maketrans("abdeghiklmnoprstuvw", "αβδεγηικλμνοπρστυφω")
    return [row.lower().translate(table) for row in sentences(count, seed)]


def with_numbers(count):
    rng = random.Random(0)
    return [f"{row} {rng.choice(['2024', '1999'])}" for row in greek(count)]


def byte_level(pattern=None, add_prefix_space=False):
    """Return a BPE like GPT-2's or, with a pattern, Qwen's. Its special tokens come last."""
    backend = Tokenizer(models.BPE())
    step = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=not pattern)
    if pattern:
        backend.normalizer = normalizers.NFC()
        step = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), step])
    backend.pre_tokenizer, backend.decoder = step, decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(sentences(300), trainer)
    backend.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    return backend


def sentencepiece_style():
    """Return a BPE like Llama 2's: on characters, with byte fallback and no pre-tokenizer."""
    backend = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    backend.pre_tokenizer = pre_tokenizers.Split("▁", "merged_with_next")
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=special,
        initial_alphabet=[*"0123456789"],
        show_progress=False,
    )
    backend.train_from_iterator(sentences(300), trainer)
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    backend.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    config = json.loads(backend.to_str())
    config |= {"pre_tokenizer": None, "added_tokens": config["added_tokens"][:3]}
    return Tokenizer.from_str(json.dumps(config))


def unigram():
    """Return a Unigram like XLM-R's, which cuts at white space twice."""
    backend = Tokenizer(models.Unigram())
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Sequence(steps), decoders.Metaspace()
    special = {"special_tokens": ["<unk>", "</s>"], "unk_token": "<unk>"}
    trainer = trainers.UnigramTrainer(vocab_size=120, **special, show_progress=False)
    backend.train_from_iterator(sentences(300), trainer)
    return backend


def save_base(family, folder):
    """Save a random model. Llama's is untied, and Qwen's is padded and has a chat template."""
    if family == "llama":
        backend, roles = sentencepiece_style(), {"bos_token": "<s>", "eos_token": "</s>"}
        config = transformers.LlamaConfig(**GATED, vocab_size=420, tie_word_embeddings=False)
    elif family == "qwen":
        backend = byte_level(QWEN_PATTERN)
        roles = {"eos_token": "<|im_end|>", "chat_template": CHAT_TEMPLATE, "padding_side": "left"}
        ids = {"bos_token_id": 400, "eos_token_id": 402}
        config = transformers.Qwen2Config(**GATED, **ids, vocab_size=448, tie_word_embeddings=True)
    else:
        backend, roles = byte_level(), {"eos_token": "<|endoftext|>"}
        ids = {"bos_token_id": 400, "eos_token_id": 400}
        config = transformers.GPT2Config(**SHAPE, **ids, vocab_size=403, n_positions=64)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, model_max_length=64, **roles
    ).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: other\nlicense_name: tiny-1.0\n---\n# Base\n")
    (folder / "LICENSE").write_text("The terms.\n")
    return folder


def save_chat_base(folder, family="gpt2", template=CHATML.template):
    """Save a random model with a chat template. GPT-2's then ends its turns with its EOS."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(save_base(family, folder))
    tokenizer.chat_template = template
    if family == "gpt2":
        tokenizer.eos_token = "<|im_end|>"
    tokenizer.save_pretrained(folder)
    return folder


def chats(count, seed=0, system=None):
    """Return records of a question and an answer of a few words each."""
    texts = iter(" ".join(row.split()[:3]) for row in sentences(2 * count, seed))
    first = [{"role": "system", "content": system}] if system else []
    return [
        {
            "messages": [
                *first,
                *({"role": r, "content": next(texts)} for r in ("user", "assistant")),
            ]
        }
        for _ in range(count)
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
