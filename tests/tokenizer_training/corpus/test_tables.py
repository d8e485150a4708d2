import datetime
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

A, B = "The card was declined twice", "Where is my refund now?"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", f"sep=;\nid;Text\n1;{A}\n2;{B}\n", [A, B]),
        ("a.csv", f"Export, March\n\nid,text\n1,{A}\n2,{B}\n", [A, B]),
        ("a.csv", f"Export,,\n,,\nid,message,day\n1,{A},3\n\n2,{B},4\n", [A, B]),
        ("a.csv", f"Export\nnr;anliegen\n1;{A}\n2;{B}\n", [A, B]),
        ("a.csv", f"1,{A}\n2,{B}\n", [A, B]),
        ("a.csv", f"{A},card\n{B},refund\n", [A, B]),
        ("a.csv", f"utterance,intent\n{A},card\n{B},refund\n", [A, B]),
        ("a.csv", f"{A}\n{B}\n", [A, B]),
        ("a.csv", f"text\n{A}, again\n{B}\n", [f"{A}, again", B]),
        ("a.csv", f"{A}, again\n{B}, please\n", [f"{A}, again", f"{B}, please"]),
        ("a.csv", f'id, text\n1, "{A}, again"\n2, {B}\n', [f"{A}, again", B]),
        ("a.csv", f"id,text,\n1,{A},\n2,{B}\n", [A, B]),
        ("a.csv", f",text\n0,{A}\n1,{B}\n", [A, B]),
        ("a.csv", f"id,type,body\n1,text,{A}\n2,mail,{B}\n", [A, B]),
        ("a.csv", f"sequence,note\n1,{A}\n2,{B}\n", [A, B]),
        (
            "a.csv",
            "id,评论\n1,这家店的服务非常好\n2,等了一个小时还没上菜\n",
            ["这家店的服务非常好", "等了一个小时还没上菜"],
        ),
        ("a.csv", "CCO,1\nc1ccccc1,0\n", ["CCO", "c1ccccc1"]),
        ("a.csv", f"id\ttext\n1\t{A}, again\n", [f"{A}, again"]),
        ("a.tsv", f'id\ttext\n1\t"{A}"\n2\t{B}\n', [f'"{A}"', B]),
        ("a.tsv", 'id\ttext\n1\t"Too slow\n2\tonly 5"\n', ['"Too slow', 'only 5"']),
        ("a.tsv", f'id\ttext\n1\t"{A}\nsaid ""he"""\n', [f'{A}\nsaid "he"']),
        ("a.json", json.dumps({"version": 1, "data": [{"text": A}, {"text": B}]}), [A, B]),
        ("a.json", json.dumps({"id": {"0": 1, "1": 2}, "text": {"0": A, "1": B}}), [A, B]),
        ("a.json", json.dumps([A, B]), [A, B]),
        ("a.json", f'{{"Text": "{A}"}}\n{{"text": "{B}"}}\n', [A, B]),
        (
            "a.jsonl",
            '{"text": 1.50}\n{"text": true}\n{"text": "a\\r\\nb"}\n',
            ["1.50", "true", "a\nb"],
        ),
        ("export", f'{{"text": "{A}"}}\n{{"text": "{B}"}}\n', [A, B]),
        (
            "a.csv",
            f"agent,channel,complaint\nAnn,email,{A}\nBob,text,{B}\nCy,phone,{A}\n",
            [A, B, A],
        ),
        ("a.csv", "sun\nmoon\ntext\nstar\n", ["sun", "moon", "text", "star"]),
        ("a.csv", f"Report,Support\nOwner,Ann\nRegion,EU\n\nid,text\n1,{A}\n2,{B}\n", [A, B]),
        ("a.csv", f"Export\nOwner,Ann\n\nticket,complaint\n1,{A}\n2,{B}\n", [A, B]),
        ("a.csv", f"Support export\n1,{A}\n2,{B}\n", [A, B]),
        ("a.csv", f"question,{A}\ncomplaint,{B}\n", [A, B]),
        ("a.csv", f",0\n0,{A}\n1,{B}\n", [A, B]),
        ("a.csv", f"nr, anliegen\n1, {A}\n2, {B}\n", [A, B]),
        ("a.csv", "Mensaje del cliente,Tipo\n" + f"{A},tarjeta\n" * 20, [A] * 20),
        ("a.csv", "compound,canonical_smiles\nethanol,CCO\n", ["CCO"]),
        ("a.csv", "CCO\nCC(=O)OC1CC1\nCC(=O)OCCCC\n", ["CCO", "CC(=O)OC1CC1", "CC(=O)OCCCC"]),
        (
            "a.csv",
            'text\n"a, b"\n"c\nd"\n5" e\n6" f\n7" g\n',
            ["a, b", "c\nd", '5" e', '6" f', '7" g'],
        ),
        ("a.txt", f"id\ttext\n1\t{A}\n2\t{B}\n", [A, B]),
        (
            "a.txt",
            "Image, text, sound\nand more, and more, and more",
            ["Image, text, sound\nand more, and more, and more"],
        ),
        ("piped", json.dumps([{"text": A}, {"text": B}]), [A, B]),
        ("a.json", json.dumps([["id", "text"], [1, A], [2, B]]), [A, B]),
        ("a.json", json.dumps({"about": A, "data": [{"q": "CCO"}, {"q": "CCN"}]}), ["CCO", "CCN"]),
        ("a.jsonl", f'["good", "{A}"]\n["bad", "{B}"]\n', [A, B]),
        ("a.jsonl", json.dumps([{"text": A}, {"text": B}], indent=1), [A, B]),
        ("a.jsonl", json.dumps([A, B]), [A, B]),
        ("a.smi", "CHEMBL25 CC(=O)O\nCHEMBL545 CCO\n", ["CC(=O)O", "CCO"]),
        ("a.smi", "id smiles\nmol1 CCO\n", ["CCO"]),
        ("a.smi", "C[C@H](N)O,ala\n", ["C[C@H](N)O"]),
        ("a.tsv", f"1,{A}\n2,{B}\n", [A, B]),
        ("a.tsv", f"{A}, again\n{B}, please\n", [f"{A}, again", f"{B}, please"]),
        ("a.tsv", f"{A} for 1,000\n{B},ok\n{A}\n", [f"{A} for 1,000", f"{B},ok", A]),
        ("a.csv", f"'id','text'\n1,'{A}'\n2,'It''s {B}'\n", [A, f"It's {B}"]),
        ("a.csv", f"id,text\n1,'{A},\nagain'\n2,{B}\n", [f"{A},\nagain", B]),
        (
            "a.csv",
            "id,text\n1,'Tis late\n2,the dogs'\n3,'so'\n",
            ["'Tis late", "the dogs'", "'so'"],
        ),
        ("a.csv", f"id,text\n1,\"say,'a,b',now\"\n2,{B}\n", ["say,'a,b',now", B]),
        ("a.csv", f"sep=;\nid;text\n1;'{A}; again'\n2;{B}\n", [f"{A}; again", B]),
        ("genes.txt", ">one\nACGT\nAC\n", ["ACGTAC"]),
        ("mail.txt", "> You wrote\nThanks\n", ["> You wrote\nThanks\n"]),
    ],
)
def test_text_is_found_without_options(cli, write, name, content, expected):
    assert cli("read", write(name, content)).documents == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,message,label\n1,,card\n2,,refund\n"),
        ("a.csv", f"text,smiles\n{A},CCO\n"),
        ("a.jsonl", json.dumps({"body": A, "user": {"language": {"text": "en"}}})),
    ],
)
def test_a_column_that_is_not_plain_is_not_guessed(cli, write, name, content):
    assert "--column" in cli("read", write(name, content)).error


def test_single_quotes_that_first_come_late(cli, write):
    path = write("a.csv", f'Web;{A}\nSport;"So" {B}\n' * 400 + f"Web;'{A}; it''s {B}'\n")
    assert cli("read", path).documents[-2:] == [f'"So" {B}', f"{A}; it's {B}"]


def test_a_backslash_before_a_quote_is_named_as_the_cause(cli, write):
    path = write("a.csv", f'id,text\n1,"{A}, \\"twice\\" now"\n2,{B}\n')
    assert "does not put \\ before it" in cli("read", path).error


def test_rows_that_spill_into_unnamed_columns_are_counted(cli, write):
    path = write("a.csv", f"v1,v2,,,\nham,{A},,,\nham,{B}, and,,\nspam,{A},, more,\nham,{B},,,\n")
    outcome = cli("read", path)
    assert outcome.documents == [A, B, A, B]
    assert "2 rows spill into the unnamed columns" in outcome.err and "line 3" in outcome.err


def test_what_was_understood_is_reported(cli, write):
    notes = cli("read", write("a.csv", f"Export\nid;message\n1;{A}\n2;\n3;{B}\n")).err
    assert "separated by semicolons, column 'message', 1 row of title left out" in notes
    assert "Skipped 1 empty record" in notes


@pytest.mark.parametrize("column", ["answer", "ANSWER", "2"])
def test_column_by_name_or_number(cli, write, column):
    path = write("a.csv", f"question,answer\n{A},{B}\n")
    assert cli("read", path, "--column", column).documents == [B]


def test_repeated_column_means_the_first_that_a_file_has(cli, write):
    both, text_only = (
        write("a.csv", f"text,body\n{B},{A}\n"),
        write("b.jsonl", f'{{"text": "{B}"}}'),
    )
    assert cli("read", both, text_only, "--column", "body", "--column", "text").documents == [A, B]


def test_missing_column_lists_those_there_are(cli, write):
    message = cli("read", write("a.csv", f"id,body\n1,{A}\n"), "--column", "txet").error
    assert "no column 'txet'" in message
    assert "'id' or 'body'" in message


@pytest.mark.parametrize(
    ("path", "expected"), [("chat.turns.say", [A, B]), ("chat.turns.1.say", [B])]
)
def test_dotted_path_leads_through_lists(cli, write, path, expected):
    record = {"title": A, "chat": {"turns": [{"say": A}, {"say": B}]}}
    assert cli("read", write("a.jsonl", json.dumps(record)), "--column", path).documents == expected


def test_header_option_overrides_the_guess(cli, write):
    path = write("a.csv", "text\nalpha\n")
    assert cli("read", path, "--header", "no").documents == ["text", "alpha"]
    assert cli("read", write("b.csv", "omega\nalpha\n"), "--header", "yes").documents == ["alpha"]


def test_excels_unicode_text_is_a_table_once_a_column_is_named(cli, write):
    path = write("export.txt", f"id\tbody\r\n1\t{A}\r\n".encode("utf-16"))
    assert cli("read", path, "--column", "body").documents == [A]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.csv", "id,text\n1,AC\n2,too, many\n3,GT\n", 3),
        ("a.csv", "id,text,\n1,AC,\n2,far, too, many\n3,GT,\n", 3),
        ("a.csv", "text,label\nAC,1\ntoo few\nGT,0\n", 3),
        ("a.csv", 'id,text\n1,AC\n2,"never closed\n3,GT\n', 3),
        ("a.jsonl", '{"text":"AC"}\n\n{"text":\n{"text":"GT"}\n', 3),
        ("a.jsonl", '{"text":"AC"}\n{"other":"x"}\n{"text":"GT"}\n', 2),
        ("a.jsonl", '{"text":"AC"}\n{"text":"\\ud800"}\n{"text":"GT"}\n', 2),
        ("a.fastq", "@a\nAC\n+\nII\n@b\nAAAA\n+\nII\n@c\nGT\n+\nII\n", 5),
        ("a.fasta", "TT\n>a\nAC\n>b\nGT\n", 1),
        ("a.fasta", ">a\nAC\n>b\nTT\nT1T\nTT\n>c\nGT\n", 5),
        ("a.fasta", ">a\nAC\n>b\nTT\nsecond record name\n>c\nGT\n", 5),
        ("a.smi", "AC one\n12,5\nGT two\n", 2),
    ],
)
def test_malformed_record_stops_or_is_counted(cli, write, name, content, line):
    path = write(name, content)
    assert f"{name}: line {line} " in cli("read", path).error
    skipping = cli("read", path, "--skip-bad-records")
    assert skipping.documents == ["AC", "GT"]
    assert "Skipped 1 malformed record" in skipping.err


def test_a_quoted_tsv_that_is_cut_short_is_refused(cli, write):
    assert "line 3" in cli("read", write("a.tsv", 'id\ttext\n1\t"say ""hi"""\n2\t"cut sho')).error


def test_parquet_with_text_as_bytes_and_a_time_out_of_range(cli, tmp_path):
    times = pa.array([2**62], pa.timestamp("us"))
    pa.parquet.write_table(
        pa.table({"at": times, "content": [A.encode()], "lang": ["en"]}), tmp_path / "a.parquet"
    )
    assert cli("read", tmp_path / "a.parquet").documents == [A]


def test_line_number_counts_the_lines_inside_cells(cli, write):
    assert "line 5" in cli("read", write("a.csv", 'id,text\n1,"a\nb"\n2,c\n3,d,e\n')).error


def test_workbook_with_a_title_numbers_and_several_sheets(cli, tmp_path):
    workbook = openpyxl.Workbook()
    sheets = {
        "About": [["code", "meaning"], [1, "It is now closed"]],
        "March": [
            ["Tickets"],
            [],
            ["id", "Text"],
            [1, A],
            [2, 5],
            [3, "007"],
            [4, datetime.date(2024, 1, 2)],
        ],
        "April": [["Text"], [B]],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "Tickets.XLSX")
    outcome = cli("read", tmp_path / "Tickets.XLSX")
    assert outcome.documents == [A, "5", "007", "2024-01-02", B]
    assert "sheet 'About' lacks that column" in outcome.err
