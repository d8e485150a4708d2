"""This package reads a CORPUS argument, stores it as passages, and splits it for training."""
