from tests.support.texts import HOSTILE, sentences


def test_read_escapes_what_could_drive_a_terminal(cli, write):
    outcome = cli("read", write("a.txt", HOSTILE + " " * 99 + "你"))
    assert outcome.documents == [HOSTILE + " " * 99 + "你"]
    assert "你" in outcome.out
    assert not {"\x1b", "\x9b", "\u202e"} & {*outcome.out}


def test_read_as_one_json_document(cli, write):
    long = "\n".join(sentences(4000))
    documents = cli("read", write("a.txt", long), write("b.txt", "short"), "--json").json[
        "documents"
    ]
    assert documents == [{"text": long}, {"text": "short"}]
