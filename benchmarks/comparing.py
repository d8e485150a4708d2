"""This benchmark times `compare` against plain encoding with the `tokenizers` library."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.loading.arguments import load_hf_tokenizer

# The baseline gets text that is already decoded, in slices that suit it, and keeps no output.
PLAIN_ENCODING = """
import sys
from tokenizers import Tokenizer
tokenizer = Tokenizer.from_file(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as file:
    while text := file.read(2_000_000):
        batch = [text[start : start + 20_000] for start in range(0, len(text), 20_000)]
        tokenizer.encode_batch_fast(batch, add_special_tokens=False)
"""
app = App(help=__doc__)


@app.default
def main(corpus: Path, *, tokenizer: Annotated[str, Parameter(alias="-t")]) -> None:
    """Print the time of `compare` and of plain encoding, on 10 MB and on 100 MB of the corpus."""
    rows = []
    for size in ("10MB", "100MB"):
        with scratch_folder() as folder:
            (sample,) = read_corpora([corpus], ReadOptions(max_bytes=size))
            text_file, tokenizer_file = folder / "text.txt", folder / "tokenizer.json"
            with text_file.open("w", encoding="utf-8") as file:
                file.writelines(chunk.text for chunk in sample.chunks())
            load_hf_tokenizer(tokenizer).backend.save(str(tokenizer_file))
            plain = measure(sys.executable, "-c", PLAIN_ENCODING, tokenizer_file, text_file)
            compared = measure(*SUBWORDLAB, "compare", text_file, "-t", tokenizer_file)
        times = (
            f"{plain.seconds:.1f}",
            f"{compared.seconds:.1f}",
            f"{compared.seconds / plain.seconds:.2f}",
        )
        rows.append([size, *times, f"{compared.megabytes:.0f}"])
    print_table(["Text", "`encode_batch_fast`, s", "`compare`, s", "Ratio", "Its peak MB"], rows)


if __name__ == "__main__":
    app()
