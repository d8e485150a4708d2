"""`subwordlab show`"""

from pipelines import command_line as cli
from pipelines.stages.show import show
from pipelines.views.tokenizers import print_show


def main(
    text: str,
    /,
    *,
    tokenizer: cli.Tokenizers,
    allow_special: bool = False,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Show one text through each tokenizer: tokens, ids, and whether it round-trips.

    Args:
        text: The text. If it begins with a hyphen, put it last, after --.
        allow_special: Take text that spells a special token as that token.
    """
    output.print(show(text, tokenizers=tokenizer, allow_special=allow_special), print_show)


if __name__ == "__main__":
    cli.launch_script(main)
