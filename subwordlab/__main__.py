"""The table of commands. A command's module is imported only when it is run."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

from cyclopts import Group

from pipelines.app import new_app, run_app

GROUPS = {
    "Choose a tokenizer for a new model": {
        "run": "Do everything: tokenizers, comparison, model, score, samples and report.",
        "train-tokenizers": "Train BPE, WordPiece and Unigram tokenizers.",
        "compare": "Measure each tokenizer on each corpus.",
        "rank": "Rank tokenizers by pretraining the same small GPT on each.",
    },
    "Train or adapt a model": {
        "pretrain": "Pretrain a small GPT-2 on one tokenizer, or continue training a model.",
        "extend": "Add a domain's tokens to an existing tokenizer or model.",
        "trim": "Remove the tokens that a tokenizer or a model does not need for your text.",
    },
    "Test a tokenizer or a model": {
        "check": "Find what will go wrong with any tokenizer or model.",
        "score": "Score a model in bits per byte and perplexity.",
        "generate": "Generate text with the precise, balanced or creative preset.",
        "show": "Show how each tokenizer splits one text.",
        "explain": "Show how a tokenizer or a model handles your own input.",
        "playground": "Try any tokenizers, or a run and its model, in the browser.",
    },
    "Ship it": {
        "export": "Write a tokenizer or a model for llama.cpp or tiktoken.",
        "encode": "Write a corpus as token ids, for datasets, nanoGPT or Megatron.",
        "push": "Publish a tokenizer, a model, or a run's model to the Hub.",
    },
    "Look at your data": {
        "read": "Print the documents of a corpus, to check how it is read.",
        "stats": "Describe a corpus: sizes, scripts, words and Heaps' law.",
        "cache": "Show what the cache holds, or empty it.",
    },
}
COMMANDS = [name for commands in GROUPS.values() for name in commands]


def command_module(command: str) -> str:
    """Return the module with a command's `main`: a folder's `__main__`, or a single file."""
    module = f"pipelines.{command.replace('-', '_')}"
    is_folder = getattr(find_spec(module), "submodule_search_locations", None)
    return f"{module}.__main__" if is_folder else module


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that the arguments name."""
    arguments = sys.argv[1:] if arguments is None else arguments
    app = new_app("subwordlab", "Find out which tokenizer suits your text.")
    for order, (purpose, commands) in enumerate(GROUPS.items()):
        group = Group(purpose, sort_key=order)
        for name, summary in commands.items():
            # The command that is run shows its own, longer docstring instead.
            listing = {} if name in arguments[:1] else {"help": summary}
            target = f"{command_module(name)}:main"
            app.command(target, name=name, group=group, sort_key=COMMANDS.index(name), **listing)
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(GROUPS))
    run_app(app, arguments)


if __name__ == "__main__":
    main()
