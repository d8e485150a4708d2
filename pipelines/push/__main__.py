"""The command `subwordlab push`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.push.api import push


@cli.command(push)
def main(call: cli.Call) -> None:
    """Publish a tokenizer, a model, or a run's model to the Hub, with its card.

    It uses the login of `hf auth login`, or HF_TOKEN. A new repository is private.
    """
    call.run()


if __name__ == "__main__":
    run_as_module(main)
