def test_show_makes_spaces_and_partial_characters_visible(cli):
    lines = cli("show", "a é\n\x1b", "-t", "bytes").out.splitlines()
    assert lines[1] == "bytes (6 tokens, round trip exact)"
    assert lines[2].split() == ["a", "·", "<c3>", "<a9>", "↵", "\\x1b"]
    assert lines[3].split() == ["97", "32", "195", "169", "10", "27"]
