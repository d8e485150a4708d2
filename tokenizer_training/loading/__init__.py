"""Load the tokenizers that `-t` names, and give them all one interface."""
