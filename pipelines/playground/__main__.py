"""For `python -m pipelines.playground`."""

from pipelines import command_line as cli
from pipelines.playground import main

cli.launch_script(main)
