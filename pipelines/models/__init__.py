"""Load, score and sample from any Hugging Face model.

Importing torch takes seconds, so a command imports the modules that need it only when it gets to
that step. A mistyped option or a finished step then has no wait.
"""
