"""A push keeps what the user wrote in a card, here or on the Hub."""

import pytest
from huggingface_hub import ModelCard

from tests.support.hub import Answer


@pytest.mark.slow
def test_a_card_edited_on_the_hub_is_not_replaced_unasked(hub, push, bpe, copy):
    other = copy / "tokenizers/unigram-600"
    push(bpe, "user/t")
    edited = hub.repositories["user/t"]["README.md"].replace(b"## Limits", b"Mine\n\n## Limits")
    # Even if that happens between the look at the card and the commit.
    hub.faults["commit"] = [lambda: hub.repositories["user/t"].update({"README.md": edited})]
    assert "--card keep" in push(other, "user/t").error
    assert len(hub.commits) == 1
    assert push(other, "user/t", "--card", "keep", "--json").json["card"] is None
    files = hub.repositories["user/t"]
    assert files["README.md"] == edited and b"Unigram" in files["tokenizer.json"]
    assert push(other, "user/t", "--card", "replace").status == 0
    assert b"Mine" not in hub.repositories["user/t"]["README.md"]


@pytest.mark.slow
def test_a_licence_is_the_users_and_is_kept(hub, push, bpe):
    def licence():
        return ModelCard(hub.repositories["user/t"]["README.md"].decode()).data.license

    assert "must be one of" in push(bpe, "user/t", "--license", "mine").error
    assert not hub.repositories
    hub.repositories["user/t"], hub.private = {"README.md": b"---\nlicense: mit\n---\n"}, {"user/t"}
    assert (push(bpe, "user/t").status, licence()) == (0, "mit")
    assert (push(bpe, "user/t", "--license", "Apache-2.0").status, licence()) == (0, "apache-2.0")


@pytest.mark.slow
def test_a_card_edited_here_stays_the_users_there(hub, push, bpe, copy):
    front = "---\nlicense: other\nlicense_name: ours\n"
    (bpe / "README.md").write_text(front + (bpe / "README.md").read_text()[4:] + "Cite us.\n")
    assert [push(bpe, "user/t", "--license", "other").status for _ in range(2)] == [0, 0]
    assert "--card keep" in push(copy / "tokenizers/unigram-600", "user/t").error
    card = hub.repositories["user/t"]["README.md"].decode()
    assert card.startswith(front) and "Cite us." in card


def test_a_card_there_with_broken_metadata_can_be_replaced(hub, push, bpe):
    hub.repositories["user/t"], hub.private = {"README.md": b"---\n- 1\n---\n"}, {"user/t"}
    assert "--card replace" in push(bpe, "user/t").error
    hub.faults["validate"] = [None, Answer(200, {"warnings": [{"message": "A tag is odd"}]})]
    outcome = push(bpe, "user/t", "--card", "replace")
    assert outcome.status == 0 and "A tag is odd" in outcome.err and ".py" not in outcome.err
