"""This module asks other runtimes for a text's ids, as their users would."""

import json
import subprocess

from transformers import AutoTokenizer


def ids_in_transformers(folder, text):
    return AutoTokenizer.from_pretrained(folder)(text).input_ids


def ids_in_llama_cpp(path, text):
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
    return json.loads(subprocess.check_output(command, input=text.encode()))
