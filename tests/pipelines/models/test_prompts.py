from pipelines.models.boundaries import Boundaries
from pipelines.models.prompts import LoadedModel
from tests.support.byte_fallback import byte_fallback_tokenizer


def test_healing_and_forcing_take_a_byte_token_only_where_there_is_no_other():
    tokenizer = byte_fallback_tokenizer("a", " ", " a", "▁a")
    loaded = LoadedModel(None, tokenizer, 16, Boundaries(261, 261), [261], 262)
    healed = loaded.prepare_prompt("é ")
    assert (healed.ids, healed.healing_ids) == ([0xC3, 0xA9], [258, 259])
    forced = [loaded.prepare_prompt("a", text).forced_id for text in ("a", "b", "<e4>", "▁a")]
    assert forced == [257, ord("b"), 0xE4, 260]
