from types import SimpleNamespace

import pytest

import subwordlab
from pipelines.generate import metrics as generate_metrics
from pipelines.generate.result import MoleculeMetrics
from tests.support import texts
from tests.support.models import always_predicting
from tokenizer_training.corpus.corpus import read_corpora


def measure(written, corpus, stop_reason="eos"):
    samples = [SimpleNamespace(prompt="", text=text, stop_reason=stop_reason) for text in written]
    (metrics,) = generate_metrics.measure_molecules([samples], corpus and read_corpora([corpus])[0])
    return metrics


def test_spellings_of_one_molecule_count_as_one():
    ethanol, pyrrole = ["CCO", "OCC", "C(O)C"], ["C1=CNC=C1"]
    invalid = ["C1CC", "C(C)(C)(C)(C)C", "", "CC O"]
    corpus = ["[CH3][CH2]O\nc1cc[nH]c1", "COC"]
    written = [*ethanol, *pyrrole, "CCN", "CCCl", *invalid]
    assert measure(written, corpus) == MoleculeMetrics(
        molecules=10, validity=0.6, uniqueness=4 / 6, novelty=2 / 4
    )


def test_a_molecule_that_was_cut_off_is_not_counted_as_valid():
    assert measure(["CCC"], None, "length").validity == 0
    assert measure(["CCO\nC1\nCC"], None, "length") == MoleculeMetrics(
        molecules=2, validity=0.5, uniqueness=1, novelty=None
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return always_predicting({"C": 0.5, "<|endoftext|>": 0.5}, tmp_path_factory.mktemp("alkanes"))


def test_generate_reports_them_for_smiles_only(cli, write, model):
    flags = "--num-samples", 20, "--seed", 0
    corpus = write("known.smi", "CC\nCCC\nc1ccccc1\n")
    result = cli("generate", model, "C", *flags, "--against", corpus, "--json").json
    lengths = {len(sample["text"]) + 1 for sample in result["samples"]}
    assert result["presets"][0]["molecules"] == {
        "molecules": 20,
        "validity": 1,
        "uniqueness": len(lengths) / 20,
        "novelty": len(lengths - {2, 3}) / len(lengths),
    }
    assert "valid molecules 100%" in cli("generate", model, "C", *flags).err
    assert "molecules" not in cli("generate", model, "The letter ", *flags).err


def test_without_rdkit_it_says_what_to_install(cli, model, monkeypatch):
    monkeypatch.setattr(generate_metrics, "find_spec", lambda _: None)
    outcome = cli("generate", model, "CC", "--num-samples", 2)
    assert "[chemistry] extra" in outcome.err and "valid" not in outcome.err


def test_valid_only_keeps_the_valid_molecules_and_counts_all(cli, tmp_path):
    from rdkit import Chem

    model = always_predicting({"C": 0.4, "(": 0.1, "\n": 0.2, "<|endoftext|>": 0.3}, tmp_path)
    flags = "C", "--num-samples", 40, "--seed", 0, "--preset", "creative"
    lines = cli("generate", model, *flags).out.split()
    valid = [line for line in lines if "(" not in line and line != "---"]
    outcome = cli("generate", model, *flags, "--valid-only")
    assert outcome.out.split() == valid != lines
    assert all(map(Chem.MolFromSmiles, valid)) and "valid molecules 100" not in outcome.err
    for presets in ("precise", "precise,creative"):
        outcome = cli("generate", model, "(", "--stop", "\n", "--preset", presets, "--valid-only")
        assert outcome.status == 0 and "No sample was kept" in outcome.out + outcome.err


@pytest.mark.slow
def test_a_run_on_molecules_reports_each_preset(tmp_path):
    options = subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[300], profile="smiles")
    model, budget = subwordlab.ModelOptions(size="nano"), subwordlab.Budget(steps=20)
    result = subwordlab.run(
        texts.molecules(500), out=tmp_path, options=options, model=model, budget=budget
    )
    assert {name: row.molecules >= 100 for name, row in result.molecules.items()} == dict.fromkeys(
        ["precise", "balanced", "creative"], True
    )
    assert subwordlab.generate(tmp_path, "not a molecule").presets[0].molecules.validity == 0
    subwordlab.write_report(result, tmp_path / "report.html")
    assert "Novel among unique" in (tmp_path / "report.html").read_text()
