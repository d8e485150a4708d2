import re
from itertools import accumulate

import pytest

import subwordlab
from subwordlab import TokenizerOptions
from tests.support.texts import DOMAINS, INPUTS, letters, molecules, sentences
from tokenizer_training.loading.arguments import load_tokenizers
from tokenizer_training.training.profiles import detect_profile, shared_profile, suitable_profiles

ATOM = re.compile(r"\[[^\]]+\]|Br|Cl|%\d\d")


def tokens_by_algorithm(folder, corpus, text, **options):
    subwordlab.train_tokenizers(corpus, out=folder, vocab_size=800, **options)
    results = subwordlab.show(text, tokenizers=folder).results
    assert len(results) == 3
    return [[token.removeprefix("##") for token in result.tokens] for result in results]


def whole_atoms(text, tokens):
    cuts = {*accumulate(len(token.removeprefix("##")) for token in tokens)}
    return [not cuts & {*range(atom.start() + 1, atom.end())} for atom in ATOM.finditer(text)]


@pytest.mark.parametrize("domain", DOMAINS)
def test_profile_is_detected(domain):
    texts = DOMAINS[domain]()
    assert detect_profile(texts) == domain
    assert detect_profile(["\n".join(texts)]) == domain


@pytest.mark.parametrize(
    "texts",
    [
        ["I", "a", "cat"],
        ["PLEASE CALL THE BANK TODAY"],
        ["12", "2024-01-02"],
        ["안녕하세요 여러분 반갑습니다"],
        ["ACGT" * 5, "An equal amount of it"],
        ["a" * 50_000, *sentences(20)],
        ["Then he said " + "a" * 50_000],
        ["-" * 80, "AAAAAAAAAAAA"],
    ],
)
def test_look_alikes_are_text(texts):
    assert detect_profile(texts) == "text"


def test_gapped_dna_is_dna(cli, tmp_path):
    options = "--algorithm", "bpe", "--vocab-size", 300, "--json"
    result = cli("train-tokenizers", INPUTS / "gapped.fasta", "--out", tmp_path, *options).json
    assert result["tokenizers"][0]["profile"] == "dna"


def test_smiles_in_which_every_atom_has_brackets_is_not_selfies():
    assert detect_profile(["[Na+].[Cl-]", "[CH3][CH2][OH]", "[Ca+2].[Cl-].[Cl-]"]) == "smiles"


@pytest.mark.parametrize("size", [440, 600])
def test_selfies_symbols_merge_and_no_token_has_part_of_one_beside_another(tmp_path, size):
    corpus = INPUTS / "selfies.csv"
    subwordlab.train_tokenizers(corpus, out=tmp_path, options=TokenizerOptions(vocab_size=size))
    texts = [*subwordlab.read(corpus)["text"], "[C][C][Xe][C][=Se+1][C][C]"]
    for tokenizer in load_tokenizers(tmp_path):
        tokens = {
            token.text.removeprefix("##") for text in texts for token in tokenizer.tokenize(text)
        }
        joined = {token for token in tokens if re.search(r"\]\.?\[|.\[|\].", token)}
        assert joined, tokenizer.name
        assert all(re.fullmatch(r"(\[[^\[\]]+\]|\.)+", token) for token in joined), tokenizer.name


@pytest.mark.parametrize(
    ("parts", "profile"),
    [
        (["code", "code"], "code"),
        (["text", "code", "cjk"], "text"),
        (["dna", "text"], "text"),
        (["text", "smiles"], "chemistry"),
    ],
)
def test_one_profile_suits_all_the_parts_of_a_mix(parts, profile):
    assert shared_profile(parts) == profile


def test_chemistry_merges_across_the_bonds_of_a_molecule_and_cuts_prose_into_words(tmp_path):
    corpus = [f"We tested CC(=O)Oc1ccccc1 twice, {letters('abc', 9, n)}" for n in range(100)]
    text = " CC(=O)Oc1ccccc1 twice,"
    for tokens in tokens_by_algorithm(tmp_path, corpus, text, profile="chemistry"):
        assert tokens == [" CC(=O)Oc1ccccc1", " twice", ","]


def test_in_a_mix_with_prose_no_token_has_part_of_a_selfies_symbol_beside_another(tmp_path):
    corpora, options = (sentences(300), INPUTS / "selfies.csv"), TokenizerOptions(vocab_size=700)
    subwordlab.train_tokenizers(*corpora, out=tmp_path, options=options, mix=[1, 1])
    texts = [*subwordlab.read(corpora[1])["text"], "[C][=C]"]
    for tokenizer in load_tokenizers(tmp_path):
        tokens = {t.text.removeprefix("##") for text in texts for t in tokenizer.tokenize(text)}
        assert any("][" in token for token in tokens), tokenizer.name
        assert all(re.fullmatch(r"(\[[^\[\]]+\]|\.)+", t) for t in tokens), tokenizer.name


def test_a_digit_rule_cuts_the_numbers_of_prose_but_no_atom(tmp_path):
    text = "In 1984 C%12CC[13CH3]CC%12"
    corpus = [f"{text} {letters('abc', 9, n)}" for n in range(100)]
    options = {"profile": "chemistry", "digits": "single"}
    for tokens in tokens_by_algorithm(tmp_path, corpus, text, **options):
        assert tokens == ["In", " ", *"1984", " C%12CC[13CH3]CC%12"]


def test_the_atom_baseline_takes_a_mix_of_smiles_and_selfies(tmp_path):
    corpora, options = (molecules(300), INPUTS / "selfies.csv"), TokenizerOptions(algorithm="atom")
    subwordlab.train_tokenizers(*corpora, out=tmp_path, options=options, mix=[1, 1])
    (shown,) = subwordlab.show("CCl [=C][C]", tokenizers=tmp_path).results
    assert shown.tokens == ["C", "Cl", " ", "[=C]", "[C]"]


def test_atoms_stay_whole_even_if_the_corpus_lacks_them_and_runs_still_merge(tmp_path):
    text = "N[C@@H](C)C(=O)O.[Pt]c1ccccc1C%10Cl.[nH]Br"
    for tokens in tokens_by_algorithm(tmp_path, molecules(400), text):
        assert whole_atoms(text, tokens) == [True] * 6
        assert any("c1ccccc1" in token for token in tokens)


def test_digit_rule_leaves_atoms_whole(tmp_path):
    for tokens in tokens_by_algorithm(tmp_path, molecules(400), "C12[2H]", digits="single"):
        assert tokens == ["C", "1", "2", "[2H]"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("single", [*"1234567", ".", *"89"]),
        ("pairs", ["12", "34", "56", "7", ".", "89"]),
        ("groups", ["1", "234", "567", ".", "89"]),
    ],
)
def test_digit_rules(tmp_path, rule, expected):
    corpus = [f"Paid 1234567.89 to {letters('abc', 9, seed)}" for seed in range(100)]
    for tokens in tokens_by_algorithm(tmp_path, corpus, "1234567.89", digits=rule):
        assert tokens == expected


def test_code_keeps_indentation_and_identifiers(tmp_path):
    corpus = [f"def f{n}():\n    if snake_case:\n        return snake_case\n" for n in range(100)]
    for tokens in tokens_by_algorithm(tmp_path, corpus, "\n        return snake_case"):
        assert tokens == ["\n        ", "return", " snake_case"]


def test_cjk_splits_where_the_script_changes(tmp_path):
    corpus = [f"銀行のカード確認、{letters('山水風月', 6, seed)}" for seed in range(100)]
    for tokens in tokens_by_algorithm(tmp_path, corpus, "銀行のカード確認、"):
        assert tokens == ["銀行の", "カード", "確認", "、"]


def test_dna_keeps_case_and_no_token_mixes_it(tmp_path):
    corpus = [letters(["ACGT", "acgt"], 50, seed) for seed in range(60)]
    for tokens in tokens_by_algorithm(tmp_path, corpus, "ACGTacgtACGT"):
        assert tokens == ["ACGT", "acgt", "ACGT"]


def test_a_custom_pattern_may_span_spaces(tmp_path):
    corpus = [f"new york,{letters('abc', 9, seed)}" for seed in range(100)]
    for tokens in tokens_by_algorithm(tmp_path, corpus, "new york,", split_pattern=","):
        assert tokens == ["new york", ","]


def held_out_bytes_per_token(cli, corpus, *tokenizers):
    results = cli(
        "compare",
        corpus,
        *(part for tokenizer in tokenizers for part in ("-t", tokenizer)),
        "--json",
    ).json["results"]
    return {result["tokenizer"]: result["bytes_per_token"] for result in results}


def test_real_molecules(cli, corpora, gpt2, tmp_path):
    hiv = corpora / "chemistry/hiv.csv"
    cli("train-tokenizers", hiv, "--out", tmp_path, "--vocab-size", 1024)
    bytes_per_token = held_out_bytes_per_token(cli, hiv, tmp_path, gpt2)
    texts = list(subwordlab.read(hiv)["text"])[::10]
    for tokenizer in load_tokenizers(tmp_path):
        assert bytes_per_token[tokenizer.name] >= 3 * bytes_per_token[gpt2]
        whole = [
            is_whole
            for text in texts
            for is_whole in whole_atoms(text, [token.text for token in tokenizer.tokenize(text)])
        ]
        assert sum(whole) >= 0.99 * len(whole)


def test_real_books(cli, corpora, tmp_path):
    books = corpora / "english/books"
    cli("train-tokenizers", books, "--out", tmp_path, "--vocab-size", 8192)
    bytes_per_token = held_out_bytes_per_token(cli, books, tmp_path)
    assert bytes_per_token["unigram-8192"] >= 0.97 * bytes_per_token["bpe-8192"]
    assert bytes_per_token["wordpiece-8192"] >= 0.95 * bytes_per_token["bpe-8192"]


@pytest.mark.parametrize(
    ("domains", "suitable"),
    [
        (["text"], {"text"}),
        (["code"], {"code", "text"}),
        (["dna"], {"dna"}),
        (["smiles"], {"smiles", "chemistry"}),
        (["text", "cjk", "code"], {"text", "cjk", "code"}),
    ],
)
def test_the_profiles_worth_trying_follow_what_the_text_holds(domains, suitable):
    passages = [passage for domain in domains for passage in DOMAINS[domain]()]
    assert {*suitable_profiles(passages)} == suitable
