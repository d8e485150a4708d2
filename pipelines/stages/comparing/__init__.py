"""The parts of `compare`: one domain measured, translations set side by side, and verdicts."""
