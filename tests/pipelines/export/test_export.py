import hashlib
import json

import pytest
from tokenizers import AddedToken
from tokenizers.processors import TemplateProcessing

import subwordlab
from pipelines.export import to_gguf
from pipelines.models.gguf_weights import ExportedModel
from tests.pipelines.check.test_checks import TOKENIZER, edit, train
from tests.support import bases
from tests.support.runtimes import ids_in_llama_cpp, ids_in_transformers
from tests.support.texts import DOMAINS, INPUTS, sentences
from tokenizer_training.analysis.varied_text import EXAMPLES
from tokenizer_training.loading.tiktoken_file import PATTERNS

HINDI = [f"{EXAMPLES['Devanagari']} {number}। कितनी अच्छी बात है।" for number in range(100)]
CORPORA = {**{name: make() for name, make in DOMAINS.items()}, "hindi": HINDI}
MIXED = "\n".join([*EXAMPLES.values(), *(text[:500] for c in CORPORA.values() for text in c[:9])])


def ids_in_tiktoken(result, text):
    exec(result.usage, names := {})
    return names["encoding"].encode(text, allowed_special="all")


@pytest.mark.parametrize("domain", CORPORA)
def test_each_domain_can_be_trained_for_llama_cpp(llama_cpp, tmp_path, domain):
    folder = train(tmp_path, CORPORA[domain], runtime="llama.cpp")
    assert subwordlab.export(folder, to="gguf", out=tmp_path / "t.gguf").verification
    assert ids_in_llama_cpp(tmp_path / "t.gguf", MIXED) == ids_in_transformers(folder, MIXED)


@pytest.mark.parametrize("domain", CORPORA)
def test_each_domain_can_be_trained_for_tiktoken(tmp_path, domain):
    folder = train(tmp_path, CORPORA[domain], runtime="tiktoken")
    result = subwordlab.export(folder, to="tiktoken", out=tmp_path / "t.tiktoken")
    assert ids_in_tiktoken(result, MIXED) == ids_in_transformers(folder, MIXED)


def test_a_megabyte_of_real_text_in_many_languages(llama_cpp, corpora, tmp_path):
    text = "".join(path.read_text()[:35_000] for path in sorted(corpora.glob("parallel/*.txt")))
    folder = train(tmp_path, corpora / "parallel/hin.txt", runtime="llama.cpp", vocab_size=[2048])
    subwordlab.export(folder, to="gguf", out=tmp_path / "t.gguf")
    ranks = subwordlab.export(folder, to="tiktoken", out=tmp_path / "t.tiktoken")
    expected = ids_in_transformers(folder, text)
    assert len(text.encode()) > 1e6
    assert ids_in_llama_cpp(tmp_path / "t.gguf", text) == expected == ids_in_tiktoken(ranks, text)


def test_gpt2_gives_the_file_that_tiktoken_publishes(gpt2, tmp_path):
    subwordlab.export(gpt2, to="tiktoken", out=tmp_path / "t")
    r50k_base = "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930"
    assert hashlib.sha256((tmp_path / "t").read_bytes()).hexdigest() == r50k_base


def test_special_tokens_and_a_pattern_that_leaves_gaps(cli, tmp_path):
    folder = train(tmp_path, sentences(300), split_pattern=r"\p{L}+", chat_template="chatml")
    result, chat = subwordlab.export(folder, to="tiktoken", out=tmp_path / "t"), "a, <|im_end|>1"
    assert ids_in_tiktoken(result, chat) == ids_in_transformers(folder, chat)
    shown = subwordlab.show(chat, tokenizers=[folder, tmp_path / "t"], allow_special=True).results
    assert (shown[1].ids, shown[1].note) == (shown[0].ids, None)


@pytest.mark.parametrize(
    "pattern", [None, bases.QWEN_PATTERN, bases.QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")]
)
def test_published_patterns(llama_cpp, tmp_path, pattern):
    backend = bases.byte_level(pattern)
    backend.add_tokens(["a word"])
    result = subwordlab.export(backend, to="gguf", out=tmp_path / "t.gguf", verify_on=["a word"])
    assert result.verification and bool(result.caveats) == bool(pattern)


def test_a_tiktoken_file_like_that_of_llama_3(llama_cpp, write, tmp_path):
    ranks, out = INPUTS / "tokenizers/llama3-style.tiktoken", tmp_path / "t.gguf"
    assert subwordlab.export(ranks, to="gguf", out=out).verification
    for text in (MIXED, "the end \n  "):
        assert ids_in_llama_cpp(out, text) == subwordlab.show(text, tokenizers=ranks).results[0].ids
    other = write("other.tiktoken", ranks.read_text().rstrip() + "\nCiA= 400\n")
    settings = {"name": "other", "pat_str": PATTERNS["cl100k_base"], "special_tokens": {}}
    write("other.tiktoken.json", json.dumps(settings))
    with pytest.raises(subwordlab.UserError, match="at the end of a text"):
        subwordlab.export(other, to="gguf", out=tmp_path / "other.gguf")


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    tokenizer = train(folder / "t", rows, digits="single", chat_template="chatml")
    options = {"budget": subwordlab.Budget(steps=40), "model": subwordlab.ModelOptions(size="nano")}
    subwordlab.pretrain(rows, tokenizer=tokenizer, out=folder / "gpt", **options)
    return folder / "gpt"


def test_a_model_continues_a_text_as_in_transformers(llama_cpp, cli, model, tmp_path):
    result = cli("export", model, "--to", "gguf", "--out", tmp_path / "m.gguf", "--json").json
    verified = result["verification"]
    assert (result["kind"], verified["generated_tokens"]) == ("model", 20)
    assert verified["same_generated_tokens"] >= 19
    chat = "<|im_start|>user\nHi 2024<|im_end|>\n"
    assert ids_in_llama_cpp(tmp_path / "m.gguf", chat) == ids_in_transformers(model, chat)


def test_text_that_llama_cpp_fails_to_print_is_no_reason_to_refuse(
    llama_cpp, model, tmp_path, monkeypatch
):
    run = to_gguf._run

    def lose_the_text(program, *arguments):
        printed = run(program, *arguments)
        return b"" if program == "llama-completion" else printed

    monkeypatch.setattr(to_gguf, "_run", lose_the_text)
    result = subwordlab.export(model, to="gguf", out=tmp_path / "m.gguf")
    assert result.verification.generated_tokens == 20


def test_wrong_weights_are_refused(llama_cpp, model, tmp_path, monkeypatch):
    tensors = ExportedModel._tensors

    def negated(self):
        return ((name, -t if name == "output_norm.weight" else t) for name, t in tensors(self))

    monkeypatch.setattr(ExportedModel, "_tensors", negated)
    with pytest.raises(subwordlab.UserError, match="continues a text otherwise"):
        subwordlab.export(model, to="gguf", out=tmp_path / "m.gguf")
    assert list(tmp_path.iterdir()) == []


def test_other_ids_are_refused_and_an_earlier_file_is_kept(cli, write, tmp_path):
    folder, earlier = train(tmp_path, sentences(300)), write("t.tiktoken", "mine")
    edit(TOKENIZER, lambda content: content["model"]["merges"].pop())(folder)
    command = "export", folder, "--to", "tiktoken", "--out", earlier
    assert "is a folder" in cli(*command[:-1], ".").error
    assert "add --overwrite" in cli(*command).error
    assert "it gets other ids there" in cli(*command, "--overwrite").error
    assert earlier.read_text() == "mine"


@pytest.mark.parametrize(
    ("to", "options", "reason"),
    [
        ("gguf", {"algorithm": "unigram"}, "it is Unigram, not BPE"),
        ("gguf", {"profile": "code"}, "its pre-tokenizer is not one"),
        ("tiktoken", {"digits": "single", "profile": "smiles"}, "several patterns"),
        ("tiktoken", {"style": "classic"}, "on characters"),
    ],
)
def test_a_refusal_names_the_option_that_would_work(cli, tmp_path, to, options, reason):
    folder = train(tmp_path, sentences(300), **options)
    error = cli("export", folder, "--to", to, "--out", tmp_path / "out").error
    assert reason in error and "--runtime" in error and not (tmp_path / "out").exists()


def test_tokens_around_a_text_are_kept_or_refused(llama_cpp, tmp_path):
    backend, out = bases.byte_level(), tmp_path / "t.gguf"
    added = [("<|im_start|>", 401), ("<|endoftext|>", 400)]
    backend.post_processor = TemplateProcessing("<|im_start|> $A <|endoftext|>", None, added)
    subwordlab.export(backend, to="gguf", out=out)
    assert ids_in_llama_cpp(out, "Hi") == backend.encode("Hi").ids
    assert (
        "add that yourself"
        in subwordlab.export(backend, to="tiktoken", out=tmp_path / "t").caveats[0]
    )
    backend.post_processor = TemplateProcessing("<|im_start|> <|endoftext|> $A", None, added)
    with pytest.raises(subwordlab.UserError, match="adds more to a text"):
        subwordlab.export(backend, to="gguf", out=out, overwrite=True)
    backend.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    with pytest.raises(subwordlab.UserError, match="takes in the spaces"):
        subwordlab.export(backend, to="tiktoken", out=tmp_path / "other")


def test_without_llama_cpp_it_says_that_nothing_was_verified(cli, model, tmp_path, monkeypatch):
    monkeypatch.setattr(to_gguf.shutil, "which", lambda _: None)
    outcome = cli("export", model, "--to", "gguf", "--out", tmp_path / "m.gguf")
    assert "was not verified in llama.cpp" in outcome.out and "same" not in outcome.out
    assert (tmp_path / "m.gguf").read_bytes().startswith(b"GGUF")


@pytest.mark.parametrize(
    "flags", [("--algorithm", "unigram"), ("--digits", "groups"), ("--profile", "code")]
)
def test_runtime_refuses_options_that_it_cannot_express(cli, rows, tmp_path, flags):
    command = "train-tokenizers", rows, "--out", tmp_path, "--runtime", "llama.cpp"
    assert "Leave out" in cli(*command, *flags).error


def test_a_search_keeps_to_the_runtime(tmp_path):
    corpus = [f"{text} {number * 7919}" for number, text in enumerate(sentences(400))]
    options = subwordlab.TokenizerOptions(runtime="llama.cpp", vocab_size=[300, 400])
    budget, model = subwordlab.Budget(steps=2), subwordlab.ModelOptions(size="nano")
    search = subwordlab.run(
        corpus, out=tmp_path, options=options, budget=budget, model=model
    ).search
    assert {row.pre_tokenizer for row in search.candidates} == {
        "text",
        "text, digits single",
        "qwen35",
    }
    assert all("llama.cpp" in row.runtimes for row in search.candidates)
