"""These are the files that a push is expected to send, and ways to list them."""

import json

from tokenizer_training.store.fingerprints import file_fingerprint

TOKENIZER_FILES = {"tokenizer.json", "tokenizer_config.json", "provenance.json", "README.md"}
MODEL_FILES = TOKENIZER_FILES | {
    *("model.safetensors", "config.json", "generation_config.json"),
    *("precise.json", "balanced.json", "creative.json"),
}
INDEX_FILE = "model.safetensors.index.json"
TEMPLATES = {"chat_template.jinja": "default", "additional_chat_templates/tool_use.jinja": "tools"}


def record_files(folder, names):
    """List these files in the folder's provenance, and drop the files that are gone."""
    provenance = json.loads((folder / "provenance.json").read_text())
    names = [name for name in (*provenance["files"], *names) if (folder / name).is_file()]
    provenance["files"] = {name: file_fingerprint(folder / name) for name in names}
    (folder / "provenance.json").write_text(json.dumps(provenance))


def files_of(hub, name):
    return hub.repositories[name].keys() - {".gitattributes"}
