"""Where reading gives up, so that a damaged file fails fast instead of filling the memory."""

from tokenizer_training.errors import UserError

# Plain text and FASTA are streamed, so their documents may be of any size.
MAX_RECORD_CHARACTERS = 128_000_000
MAX_JSON_DEPTH = 100
# Real text shrinks 3 to 20 times. Small files are exempt, as they cannot do harm.
MAX_DECOMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 32_000_000


def record_too_long(where: str, remedy: str) -> UserError:
    return UserError(
        f"{where} is longer than the limit for one record, {MAX_RECORD_CHARACTERS:,} characters. "
        + remedy
    )


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(RATIO_EXEMPT_BYTES, packed * MAX_DECOMPRESSION_RATIO):
        raise UserError(
            f"{name} expands to more than {MAX_DECOMPRESSION_RATIO} times its size, which is the "
            "limit for the decompression ratio. If you trust it, unpack it first."
        )
