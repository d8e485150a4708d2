"""What each command does. A stage returns a result, reports through a callback, and prints nothing.

Stages import `pipelines.gpt` only once they need it. Importing torch takes seconds, which neither
a mistyped option nor a finished stage should have to wait for.
"""
