"""`subwordlab read`"""

import sys

from pipelines import command_line as cli
from pipelines.stages.read import stretches
from pipelines.views.documents import as_json
from pipelines.views.progress import shown_progress


def main(
    *corpus: cli.Corpus, reading: cli.Reading = None, output: cli.Printing = cli.PLAIN
) -> None:
    """Print the documents as they were understood, one {"text": ...} a line."""
    with shown_progress() as progress:
        parts = stretches(*corpus, reading=reading, progress=progress)
    sys.stdout.buffer.writelines(as_json(parts, is_one_document=output.json))


if __name__ == "__main__":
    cli.launch_script(main)
