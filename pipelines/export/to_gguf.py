"""Write a GGUF file for llama.cpp: a tokenizer, alone or with its GPT-2."""

import json
import shlex
import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.export.format import ExportFormat
from pipelines.models.chat import end_of_turn_id, refuse_runaway_template
from pipelines.models.files import read_model_config
from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.loading.copies import roles_to_save
from tokenizer_training.runtimes.byte_level import UnsupportedError, list_steps
from tokenizer_training.runtimes.portability import LLAMA_CPP, find_name
from tokenizer_training.training.profiles import MARKS

if TYPE_CHECKING:
    import gguf

    from pipelines.gpt.exporting import ExportedGPT2

_TOKENIZE, _COMPLETE = "llama-tokenize", "llama-completion"
_PROMPT, _COMPARED_TOKENS = "The", 20
_CACHE_HEADER = struct.Struct("=3I")


@dataclass
class GGUF(ExportFormat):
    """The format `gguf`, for llama.cpp."""

    runtime, holds_models = LLAMA_CPP, True
    _model: "ExportedGPT2 | None" = None

    def write(self, path: Path) -> None:
        if self.model_location:
            self._require_gpt2(self.model_location)
        pre_tokenizer = find_name(self.tokenizer)
        try:
            import gguf
        except ImportError:
            raise missing_extra_error("--to gguf", "gguf") from None
        writer, rows = gguf.GGUFWriter(path, "gpt2"), self.tokenizer.vocab_size
        writer.add_name(self.tokenizer.name)
        if self.model_location:
            from pipelines.gpt.exporting import ExportedGPT2

            self._model = ExportedGPT2(self.model_location, self.tokenizer)
            self._model.add_to(writer)
            rows = self._model.config.vocab_size
        self._add_tokenizer(writer, pre_tokenizer, rows)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def _require_gpt2(self, location: str) -> None:
        if (model_type := read_model_config(location).get("model_type")) == "gpt2":
            return
        start = (
            f"{self.tokenizer.name} is a {model_type} model, and export writes only GPT-2's "
            "weights. Convert it with llama.cpp's convert_hf_to_gguf.py."
        )
        try:
            name = find_name(self.tokenizer)
        except UnsupportedError as error:
            raise UserError(
                f"{start} Then compare its ids with those of transformers. export cannot vouch for "
                f"this tokenizer in llama.cpp, because {error}.{self.other_remedy()}"
            ) from None
        raise UserError(
            f"{start} That script knows a pre-tokenizer by a hash of the ids of a test text, which "
            'new tokens can change. If it stops with "BPE pre-tokenizer was not recognized", make '
            f'its get_vocab_base_pre return "{name}". To verify that name, add --tokenizer-only.'
        )

    def _add_tokenizer(self, writer: "gguf.GGUFWriter", pre_tokenizer: str, rows: int) -> None:
        from gguf import TokenType

        tokenizer, backend = self.tokenizer, self.tokenizer.backend
        tokens = [backend.id_to_token(token_id) for token_id in range(rows)]
        types = [TokenType.UNUSED if token is None else TokenType.NORMAL for token in tokens]
        for token_id, added in backend.get_added_tokens_decoder().items():
            types[token_id] = TokenType.CONTROL if added.special else TokenType.USER_DEFINED
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre_tokenizer)
        writer.add_token_list([token or f"[PAD{index}]" for index, token in enumerate(tokens)])
        writer.add_token_types(types)
        writer.add_token_merges([f"{left} {right}" for left, right in tokenizer.merges])
        # Without these, llama.cpp takes the token with the id 11 for BOS and EOS.
        roles = roles_to_save(tokenizer, {})
        roles = {"bos": roles["eos"], **roles} if "eos" in roles else roles
        ids = {role: backend.token_to_id(token) for role, token in roles.items()}
        refuse_runaway_template(tokenizer)
        ids["eot"] = end_of_turn_id(tokenizer)
        before, after = tokenizer.added_around_text
        ids |= {"bos": before[0]} if before else {}
        for role in ("bos", "eos", "unk", "pad", "eot"):
            if ids.get(role) is not None:
                getattr(writer, f"add_{role}_token_id")(ids[role])
        writer.add_add_bos_token(bool(before))
        writer.add_add_eos_token(bool(after))
        if tokenizer.chat_template:
            writer.add_chat_template(tokenizer.chat_template)

    def other_remedy(self) -> str:
        steps = list_steps(self.tokenizer.backend.pre_tokenizer)
        if not any(MARKS in step.get("pattern", {}).get("Regex", "") for step in steps):
            return ""
        return " If `extend` widened its pre-tokenizer, extend again with --keep-pre-tokenizer."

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
        if (count := min(_COMPARED_TOKENS, self._model.config.n_positions - len(prompt))) < 1:
            return None
        ids = _generate(path, count, self._model.special_ids)
        start, generated = ids[: len(prompt)], ids[len(prompt) :]
        same = self._model.count_greedy_tokens(start, generated) if generated else None
        if start != prompt or same is None:
            raise UnsupportedError("llama.cpp continues a text otherwise than transformers does")
        return same, len(generated)

    def usage(self, path: Path) -> str:
        if self._model is None:
            return shlex.join([_TOKENIZE, "-m", str(path), "-p", "Any text"])
        count = str(self._model.config.n_positions // 2)
        return shlex.join([_COMPLETE, "-m", str(path), "-p", _PROMPT, "-n", count, "-no-cnv"])

    def caveats(self) -> list[str]:
        if self._model is None:
            return []
        context = self._model.config.n_positions
        caveats = [f"llama.cpp crashes past its context of {context:,} tokens, so always give -n."]
        if shutil.which(_TOKENIZE) and not shutil.which(_COMPLETE):
            caveats.append(f"The weights were not verified, since {_COMPLETE} is not on the PATH.")
        return caveats


def _generate(path: Path, count: int, banned_ids: list[int]) -> list[int]:
    """Return the ids of the prompt, and of `count` tokens that llama.cpp adds greedily."""
    # On a busy machine llama.cpp exits before it has printed all its text, but its cache is whole.
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        flags = ["-p", _PROMPT, "-n", str(count + 1), "--temp", "0", "-no-cnv"]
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
