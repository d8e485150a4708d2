"""These tests cover `extend --tokens`."""

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab
from tests.support import bases
from tests.support.texts import sentences


@pytest.fixture
def base(tmp_path):
    (folder := tmp_path / "base").mkdir()
    bases.byte_level().save(str(folder / "tokenizer.json"))
    return folder


def lengths(folder, terms):
    auto = AutoTokenizer.from_pretrained(folder)
    start = len(auto.tokenize("it"))
    return {
        n for t in terms for n in (len(auto.tokenize(t)), len(auto.tokenize(f"it {t}")) - start)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M", "google-bert/bert-base-uncased", ""]
)
def test_twenty_terms_are_one_token_each_in_stock_transformers(
    cli, write, general, tmp_path, hub_tokenizer, name
):
    terms, out = write("terms.txt", "\n".join(bases.TERMS)), tmp_path / "out"
    name = hub_tokenizer(name) if name else write("unigram.json", bases.unigram().to_str())
    options = "--tokens", terms, "--tokenizer-only", "--general", general, "--out", out
    result = cli("extend", name, *options, "--json").json
    assert (result["terms"]["whole"], lengths(out, bases.TERMS)) == (20, {1})
    checked = cli("check", out, "--against", name, "--tokenizer-only", "--json").json
    assert {f["status"] for f in checked["findings"] if f["check"].startswith("same")} <= {
        "pass",
        "skipped",
    }


@pytest.mark.parametrize("family", ["gpt2", pytest.param("llama", marks=pytest.mark.slow)])
def test_a_model_needs_no_corpus_and_starts_each_term_from_its_pieces(general, tmp_path, family):
    base, out = bases.save_base(family, tmp_path / "base"), tmp_path / "out"
    result = subwordlab.extend(base, tokens=bases.TERMS, general=general, out=out)
    assert (result.training, result.awaits_measuring, lengths(out, bases.TERMS)) == (
        None,
        False,
        {1},
    )
    old, new = (
        AutoModelForCausalLM.from_pretrained(folder)
        .get_input_embeddings()
        .weight[
            AutoTokenizer.from_pretrained(folder).encode("heart attack", add_special_tokens=False)
        ]
        for folder in (base, out)
    )
    assert new[0].allclose(old.mean(0), atol=1e-6)
    assert "has not been trained" in (out / "README.md").read_text()


@pytest.mark.slow
def test_with_a_corpus_the_model_is_trained_and_a_cut_term_is_named(cli, write, general, tmp_path):
    base = bases.save_base("qwen", tmp_path / "base")
    corpus = write("notes.csv", "\n".join(["text", *(f"{s} metformin" for s in sentences(400, 2))]))
    terms = write("terms.txt", "metformin\nheart attack\n")
    command = "extend", base, corpus, "--tokens", terms, "--general", general, "--steps", 2
    printed = " ".join(cli(*command, "--out", tmp_path / "out").out.split())
    assert printed.startswith("Of 2 terms, 1 is one token") and "In bits per byte" in printed
    assert "because the pre-tokenizer cuts it: 'heart attack'." in printed
    assert lengths(tmp_path / "out", ["metformin"]) == {1}
    for published in ("README.md", "provenance.json"):
        assert "heart attack" not in (tmp_path / "out" / published).read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_people_save_it_gives_the_same_terms(base, general, tmp_path, encoding):
    (path := tmp_path / "terms.txt").write_bytes(
        "Ménière \r\n\r\n\theart attack\r\nMénière\r\n".encode(encoding)
    )
    result = subwordlab.extend(base, tokens=path, general=general, dry_run=True)
    assert (result.terms.listed, result.terms.whole, result.added) == (2, 2, 4)


def test_another_list_does_not_reuse_or_replace_the_folder(cli, write, base, general, tmp_path):
    command = "extend", base, "--general", general, "--out", tmp_path / "out", "--tokens"
    first = cli(*command, write("a.txt", "heart attack"))
    assert first.out.startswith("Every term is one token") and "No other word" in first.out
    assert "already extended" in cli(*command, tmp_path / "a.txt").err
    assert "--overwrite" in cli(*command, write("b.txt", "renal failure")).error


def test_learned_tokens_do_not_reuse_a_folder_of_terms(cli, write, base, greek, general, tmp_path):
    command = "extend", base, greek, "--general", general, "--out", tmp_path / "out"
    assert cli(*command, "--tokens", write("a.txt", "heart attack")).status == 0
    assert "differs in --tokens." in cli(*command).error


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("\n \n", [], "no terms"),
        ("metformin", ["--add", 5], "leave out --add"),
        ("metformin", ["--steps", 5], "needs a CORPUS"),
        ("<|endoftext|>", [], "spells a special token"),
    ],
)
def test_a_mistake_is_explained(cli, write, base, general, tmp_path, content, flags, message):
    options = "--tokens", write("terms.txt", content), "--general", general, *flags
    assert message in cli("extend", base, *options, "--out", tmp_path / "out").error
    assert not (tmp_path / "out/tokenizer.json").exists()
