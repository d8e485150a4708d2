"""Short texts of many kinds, with which to try a tokenizer that has no corpus."""

import random

from tokenizer_training.loading.hugging_face import HFTokenizer

EXAMPLES = {
    "plain words": "the river is wide and the bridge is old",
    "capitals": "The Nile is in AFRICA",
    "punctuation": "it's (nearly) done: \"yes\", he'll say - or won't he?",
    "digits": "from 7 to 1234567 in 2024, or 3.14159",
    "code": "if x[i] <= y_max { z = ~a ^ b | c; } # `d` \\ $e",
    "repeated spaces": "one  two    three",
    "line breaks": "one\ntwo\n\n\nthree",
    "Windows line ends": "one\r\ntwo",
    "tabs": "one\ttwo\t\tthree",
    "spaces at the ends": "  one two ",
    "no-break spaces": "one\u00a0two\u3000three",
    "control characters": "one\x1btwo\x7fthree",
    "emoji": "ok 🙂 👍🏽 👩‍🔬 🇰🇪 ❤️",
    "symbols": "± ≤ → € ½ x² ™ ﬁ “so” …",
    "accents": "él está aquí, über die Brücke, żółć, đường",
    "decomposed accents": "cafe\u0301 de\u0301ja\u0300",
    "Greek": "το ποτάμι είναι πλατύ",
    "Cyrillic": "река широкая, а мост старый",
    "Arabic": "النهر واسع والجسر قديم",
    "Persian": "او به خانه می\u200cرود",
    "Hebrew": "הנהר רחב והגשר ישן",
    "Devanagari": "नदी चौड़ी है और पुल पुराना है",
    "Bengali": "নদীটি খুব চওড়া",
    "Tamil": "ஆறு மிகவும் அகலமானது",
    "Thai": "แม่น้ำกว้างและสะพานเก่า",
    "Ethiopic": "ወንዙ ሰፊ ነው",
    "Chinese": "河很宽，桥很旧。",
    "Japanese": "川は広く、ビルは古いです。",
    "Korean": "강은 넓고 다리는 낡았다",
    "SMILES": "CC(=O)Oc1ccccc1C(=O)[O-].[Na+] ClC[C@@H](Br)C%10CC%10",
    "DNA": "ACGTTGCAAGCTNNacgtacgt",
}
"""Each is named as a message would name it."""
_RANDOM_LINES, _TOKENS_PER_LINE = 2000, 8


def varied_text(tokenizer: HFTokenizer) -> str:
    """Return the examples, and random lines of the tokenizer's tokens, which try its own merges."""
    rng, added = random.Random(0), tokenizer.backend.get_added_tokens_decoder()
    ids = [token_id for token_id in range(tokenizer.vocab_size) if token_id not in added]
    lines = tokenizer.decode([rng.choices(ids, k=_TOKENS_PER_LINE) for _ in range(_RANDOM_LINES)])
    return "\n".join([*EXAMPLES.values(), *lines, "end"]).replace("\ufffd", "")
