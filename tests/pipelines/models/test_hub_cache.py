import huggingface_hub

from pipelines import keywords
from pipelines.models.files import read_model_config


def test_a_command_asks_for_each_file_once_and_the_next_asks_again(monkeypatch, write):
    asked = []

    def download(repository, name):
        asked.append(name)
        return write(f"{len(asked)}.json", f'{{"request": {len(asked)}}}')

    @keywords.public
    def command():
        return [read_model_config("lab/model", name)["request"] for name in ("a", "b", "a")]

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert (command(), command()) == ([1, 2, 1], [3, 4, 3])
