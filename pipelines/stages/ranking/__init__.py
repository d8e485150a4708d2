"""The parts of `rank`: who takes part, the training, and what the figures allow one to say."""
