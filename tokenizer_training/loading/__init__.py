"""This package loads the tokenizers that `-t` names, and gives them all one interface."""
