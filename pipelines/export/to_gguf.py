"""Write a GGUF file for llama.cpp: a tokenizer, alone or with its model."""

import json
import shlex
import shutil
import struct
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.export.format import ExportFormat
from pipelines.models.chat import end_of_turn_id, refuse_runaway_template
from pipelines.models.files import GENERATION_CONFIG_FILE, MODEL_CONFIG_FILE, read_model_config
from pipelines.models.token_ids import list_ids
from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.loading.copies import roles_to_save
from tokenizer_training.runtimes.byte_level import UnsupportedError
from tokenizer_training.runtimes.portability import LLAMA_CPP, find_name
from tokenizer_training.runtimes.sentencepiece_style import (
    UNMERGED_SCORE,
    adds_space,
    is_sentencepiece_style,
    merge_scores,
)
from tokenizer_training.store.provenance import read_provenance

if TYPE_CHECKING:
    import gguf

    from pipelines.models.gguf_weights import ExportedModel

_TOKENIZE, _COMPLETE = "llama-tokenize", "llama-completion"
_PROMPT, _COMPARED_TOKENS, _VERIFIED_CONTEXT = "The", 20, 256
_STOP_ROLES = "eos", "eot", "eom"
_CACHE_HEADER = struct.Struct("=3I")


@dataclass
class GGUF(ExportFormat):
    """The format `gguf`, for llama.cpp."""

    runtime, holds_models = LLAMA_CPP, True
    _model: "ExportedModel | None" = None

    def write(self, path: Path) -> None:
        try:
            import gguf
        except ImportError:
            raise missing_extra_error("--to gguf", "gguf") from None
        if self.model_location:
            from pipelines.models.gguf_weights import ExportedModel

            self._model = ExportedModel(self.model_location, self.tokenizer)
        model, pre_tokenizer = self._model, find_name(self.tokenizer)
        writer = gguf.GGUFWriter(path, model.architecture if model else "gpt2")
        writer.add_name(self.tokenizer.name)
        if model:
            model.add_to(writer)
        self._add_vocabulary(writer, (model.config if model else self.tokenizer).vocab_size)
        writer.add_tokenizer_pre(pre_tokenizer)
        self._add_special_tokens(writer)
        with closing(writer):
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for array in model.arrays() if model else ():
                writer.write_tensor_data(array)

    def _add_vocabulary(self, writer: "gguf.GGUFWriter", rows: int) -> None:
        from gguf import TokenType

        tokenizer, backend = self.tokenizer, self.tokenizer.backend
        tokens = [backend.id_to_token(token_id) for token_id in range(rows)]
        types = [TokenType.UNUSED if token is None else TokenType.NORMAL for token in tokens]
        for token_id, added in backend.get_added_tokens_decoder().items():
            types[token_id] = TokenType.CONTROL if added.special else TokenType.USER_DEFINED
            # llama.cpp would print Gemma's added runs of spaces as they are stored.
            if "▁" in added.content and not added.special and is_sentencepiece_style(tokenizer):
                types[token_id] = TokenType.NORMAL
        for token_id in tokenizer.fallback_bytes:
            types[token_id] = TokenType.BYTE
        writer.add_token_list([token or f"[PAD{index}]" for index, token in enumerate(tokens)])
        writer.add_token_types(types)
        if is_sentencepiece_style(tokenizer):
            scores = merge_scores(tokenizer)
            writer.add_tokenizer_model("llama")
            writer.add_token_scores([scores.get(token or "", UNMERGED_SCORE) for token in tokens])
            writer.add_add_space_prefix(adds_space(tokenizer))
        else:
            writer.add_tokenizer_model("gpt2")
            writer.add_token_merges([f"{left} {right}" for left, right in tokenizer.merges])

    def _add_special_tokens(self, writer: "gguf.GGUFWriter") -> None:
        tokenizer = self.tokenizer
        # Without these, llama.cpp takes the token with the id 11 for BOS and EOS.
        roles = roles_to_save(tokenizer, {})
        roles = {"bos": roles["eos"], **roles} if "eos" in roles else roles
        ids = {role: tokenizer.backend.token_to_id(token) for role, token in roles.items()}
        refuse_runaway_template(tokenizer)
        ids |= zip(_STOP_ROLES, self._stop_ids, strict=False)
        before, after = tokenizer.added_around_text
        ids |= {"bos": before[0]} if before else {}
        for role in ("bos", "unk", "pad", *_STOP_ROLES):
            if ids.get(role) is not None:
                getattr(writer, f"add_{role}_token_id")(ids[role])
        writer.add_add_bos_token(bool(before))
        writer.add_add_eos_token(bool(after))
        if tokenizer.chat_template:
            writer.add_chat_template(tokenizer.chat_template)

    @cached_property
    def _stop_ids(self) -> list[int | None]:
        """EOS, the end of a turn, and whatever else the model's settings stop at."""
        eos, end_of_turn = self.tokenizer.role_id("eos"), end_of_turn_id(self.tokenizer)
        ids: list[int] = []
        for name in (GENERATION_CONFIG_FILE, MODEL_CONFIG_FILE):
            named = read_model_config(self.model_location, name).get("eos_token_id")
            ids += list_ids({"eos_token_id": named})
        # A file may keep its class's default id, which is an ordinary token here.
        special = self.tokenizer.backend.get_added_tokens_decoder()
        ids = [i for i in dict.fromkeys(ids) if i in special and i not in (eos, end_of_turn)]
        return [eos, *([] if ids and end_of_turn in (None, eos) else [end_of_turn]), *ids]

    def remedy(self) -> str:
        made = read_provenance(self.tokenizer.folder) if self.tokenizer.folder else None
        if made and made.kind.startswith("extended") and self.tokenizer.is_byte_level:
            return f" If its base can be, `extend --runtime {LLAMA_CPP}` keeps it so."
        is_ours = made and made.kind in ("tokenizer", "model") and not made.result.get("continued")
        return super().remedy() if is_ours or not (made or self.model_location) else ""

    def as_read(self, text: str) -> str:
        if not self._adds_space or self.tokenizer.backend.normalizer:
            return text
        pieces = self.tokenizer.split_at_special_tokens(text)
        return "".join(f" {p}" if p and i and i % 2 == 0 else p for i, p in enumerate(pieces))

    @property
    def _adds_space(self) -> bool:
        return is_sentencepiece_style(self.tokenizer) and adds_space(self.tokenizer)

    def missing_library(self) -> str | None:
        if shutil.which(_TOKENIZE):
            return None
        return f"That needs llama.cpp's {_TOKENIZE} on the PATH."

    def encode(self, path: Path, text: str, *, allow_special: bool) -> list[int]:
        special = [] if allow_special else ["--no-parse-special"]
        flags = ["--stdin", "--ids", "--log-disable", *special]
        ids: list[int] = json.loads(_run(_TOKENIZE, path, flags, text))
        before, after = self.tokenizer.added_around_text
        text_ids = ids[len(before) : len(ids) - len(after)]
        if ids != [*before, *text_ids, *after]:
            raise UnsupportedError("llama.cpp adds other tokens around a text")
        return text_ids

    def compare_generation(self, path: Path) -> tuple[int, int] | None:
        if self._model is None or not shutil.which(_COMPLETE):
            return None
        prompt = self.tokenizer.backend.encode(_PROMPT).ids
        if (count := min(_COMPARED_TOKENS, self._model.context - len(prompt))) < 1:
            return None
        ids = _generate(path, count, self._model.special_ids, self._model.context)
        start, generated = ids[: len(prompt)], ids[len(prompt) :]
        same = self._model.count_greedy_tokens(start, generated) if generated else None
        if start != prompt or same is None:
            raise UserError(
                f"{self.tokenizer.name} was not exported, because llama.cpp continues a text "
                "otherwise than transformers does."
            )
        return same, len(generated)

    def usage(self, path: Path) -> str:
        if self._model is None:
            return shlex.join([_TOKENIZE, "-m", str(path), "-p", "Any text"])
        if self.tokenizer.default_chat_template and self._model.architecture != "gpt2":
            return shlex.join([_COMPLETE, "-m", str(path), "--jinja", "-cnv"])
        count = str(min(self._model.context, _VERIFIED_CONTEXT) // 2)
        return shlex.join([_COMPLETE, "-m", str(path), "-p", _PROMPT, "-n", count, "-no-cnv"])

    def caveats(self) -> list[str]:
        caveats, model = [], self._model
        if self._adds_space:
            caveats.append(
                "llama.cpp puts a space before every text and after each special token, where "
                "transformers may not. Such a text then begins with other ids."
            )
        if missed := [str(i) for i in self._stop_ids[len(_STOP_ROLES) :]]:
            caveats.append(
                f"GGUF holds three stop ids, so it may not stop at {join_names(missed)}."
            )
        if model is None:
            return caveats
        context = pluralize(model.context, "token")
        if model.architecture == "gpt2":
            caveats.append(f"llama.cpp crashes past its context of {context}, so always give -n.")
        elif model.context < model.config.max_position_embeddings:
            caveats.append(f"llama.cpp has no sliding window for it, so its context is {context}.")
        if shutil.which(_TOKENIZE) and not shutil.which(_COMPLETE):
            caveats.append(f"The weights were not verified, since {_COMPLETE} is not on the PATH.")
        return caveats


def _generate(path: Path, count: int, banned_ids: list[int], context: int) -> list[int]:
    """Return the ids of the prompt, and of `count` tokens that llama.cpp adds greedily."""
    # On a busy machine llama.cpp exits before it has printed all its text, but its cache is whole.
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        flags = ["-p", _PROMPT, "-n", str(count + 1), "--temp", "0", "-no-cnv"]
        flags += ["-c", str(min(context, _VERIFIED_CONTEXT))]  # All of it could take gigabytes.
        flags += ["--prompt-cache", str(cache), "--prompt-cache-all"]  # It lacks the last token.
        # A special token might end the text.
        flags += [part for i in banned_ids for part in ("--logit-bias", f"{i}-inf")]
        _run(_COMPLETE, path, flags, "")
        content = cache.read_bytes()
    _magic, _version, length = _CACHE_HEADER.unpack_from(content)
    return list(struct.unpack_from(f"={length}i", content, _CACHE_HEADER.size))


def _run(program: str, path: Path, flags: list[str], text: str) -> bytes:
    command = [program, "-m", str(path), "--no-escape", *flags]
    process = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if process.returncode:
        lines = process.stderr.decode(errors="replace").splitlines()
        cause = next((line for line in lines if "error" in line.lower()), "it gave no reason")
        raise UnsupportedError(f"{program} cannot use the file ({cause.strip()})")
    return process.stdout
