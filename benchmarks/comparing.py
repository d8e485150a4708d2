"""`compare` beside plain encoding of the same text: python -m benchmarks.comparing CORPUS -t T"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.loading.arguments import load_hf_tokenizer

# It is handed the text ready, in pieces that suit it, and keeps nothing.
PLAIN = """
import sys
from tokenizers import Tokenizer
tokenizer = Tokenizer.from_file(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as file:
    while text := file.read(2_000_000):
        pieces = [text[start : start + 20_000] for start in range(0, len(text), 20_000)]
        tokenizer.encode_batch_fast(pieces, add_special_tokens=False)
"""
app = App(help=__doc__)


@app.default
def main(corpus: Path, *, tokenizer: Annotated[str, Parameter(alias="-t")]) -> None:
    rows = []
    for size in ("10MB", "100MB"):
        with scratch_folder() as folder:
            (text,) = read_corpora([corpus], ReadOptions(max_bytes=size))
            with (folder / "text.txt").open("w", encoding="utf-8") as file:
                file.writelines(chunk.text for chunk in text.chunks())
            load_hf_tokenizer(tokenizer).tokenizer.save(str(folder / "one.json"))
            plain = measure(sys.executable, "-c", PLAIN, folder / "one.json", folder / "text.txt")
            ours = measure(*SUBWORDLAB, "compare", folder / "text.txt", "-t", folder / "one.json")
        times = f"{plain.seconds:.1f}", f"{ours.seconds:.1f}", f"{ours.seconds / plain.seconds:.2f}"
        rows.append([size, *times, f"{ours.megabytes:.0f}"])
    print_table(["Text", "`encode_batch_fast`, s", "`compare`, s", "Ratio", "Its peak MB"], rows)


if __name__ == "__main__":
    app()
