"""`subwordlab read`"""

import json
import sys

from pipelines import command_line as cli
from pipelines.results import SCHEMA_VERSION
from pipelines.stages.read import documents
from pipelines.views.progress import shown_progress
from pipelines.views.text import json_line


def main(
    *corpus: cli.Corpus, reading: cli.Reading = None, output: cli.Printing = cli.PLAIN
) -> None:
    """Print the documents as they were understood, one {"text": ...} a line."""
    with shown_progress() as progress:
        texts = documents(*corpus, reading=reading, progress=progress)
    if output.json:
        print(
            json.dumps(
                {"schema_version": SCHEMA_VERSION, "documents": [{"text": t} for t in texts]}
            )
        )
    else:
        sys.stdout.buffer.writelines(json_line({"text": text}) for text in texts)


if __name__ == "__main__":
    cli.launch_script(main)
