"""Fails unless the installed copy has every file of the checkout's packages, and the licence."""

import sys
from importlib.metadata import distribution
from pathlib import Path

checkout, installed = Path(sys.argv[1]), distribution("subwordlab")
shipped = {file.as_posix() for file in installed.files or ()}
packages = "subwordlab", "pipelines", "tokenizer_training", "model_configs"
wanted = {f"{package}/py.typed" for package in packages} | {
    path.relative_to(checkout).as_posix()
    for package in packages
    for path in (checkout / package).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
}
wanted.add(f"subwordlab-{installed.version}.dist-info/licenses/LICENSE")
if missing := sorted(wanted - shipped):
    sys.exit(f"Not installed: {', '.join(missing)}")
print(f"All {len(wanted)} files are installed.")
