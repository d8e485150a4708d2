"""The command `subwordlab encode`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.encode.api import encode


@cli.command(encode)
def main(call: cli.Call) -> None:
    """Write a corpus as token ids, by split, for datasets, nanoGPT or Megatron.

    Each document ends with EOS. Run again after an interruption, it goes on from the shards that
    are finished.
    """
    call.run()


if __name__ == "__main__":
    run_as_module(main)
