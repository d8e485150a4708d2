"""The parts of `pretrain`: its plan, its text, and the training with its result."""
