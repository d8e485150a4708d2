"""Checks of special tokens, padding and chat templates."""

from pipelines.check.result import FAIL, WARN, Finding, passed, skipped
from pipelines.check.subject import Subject, quote
from pipelines.models.chat import find_markers, render_example
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize


def special_tokens(subject: Subject) -> Finding:
    """Find special tokens that cannot be produced, or that ordinary text can forge."""
    tokenizer, backend = subject.tokenizer, subject.tokenizer.backend
    named = dict.fromkeys({**tokenizer.missing_roles, **tokenizer.named_tokens}.values())
    if missing := [token for token in named if backend.token_to_id(token) is None]:
        return Finding(
            status=FAIL,
            message=f"Its settings name {join_names(missing)}, which the vocabulary lacks.",
            example=f"transformers gives {missing[0]} a new id, which has no trained embedding.",
            fix="Name a token of the vocabulary in tokenizer_config.json, or add this one to it.",
        )
    tokens = list(dict.fromkeys([*tokenizer.special_tokens, *tokenizer.roles.values()]))
    ids = [backend.token_to_id(token) or 0 for token in tokens]
    if not tokens:
        return skipped("It has no special tokens.")
    # transformers makes a special token of each role, whatever tokenizer.json says.
    listed = [i for i, token in zip(ids, tokens, strict=True) if token in tokenizer.special_tokens]
    spelled = [f"a {backend.id_to_token(token_id)} b" for token_id in listed]
    glued = [f"a{backend.id_to_token(token_id)}b" for token_id in listed]
    rows = tokenizer.encode([*spelled, *glued], allow_special=True)
    if lost := sorted({i for i, row in zip(2 * listed, rows, strict=True) if i not in row}):
        return Finding(
            status=FAIL,
            message=f"Text that spells {subject.quote_tokens(lost)} does not always give its id.",
            example=f"In {quote(f'a{backend.id_to_token(lost[0])}b')}, it is spelled in pieces.",
            fix="In tokenizer.json, set `single_word` and `normalized` to false for that token.",
            token_ids=lost,
        )
    plain = tokenizer.encode([f"a {token} b" for token in tokens])
    forged = [
        i for i, row in zip(ids, plain, strict=True) if i in row and i != tokenizer.unknown_id
    ]
    fix = "The model's vocabulary has them as ordinary tokens, so remove them from users' text."
    if not forged and not tokenizer.split_special_tokens:
        forged, fix = ids, "Encode text that you do not trust with split_special_tokens=True."
    if not forged:
        return passed(f"Text cannot forge its {pluralize(len(tokens), 'special token')}.")
    return Finding(
        status=WARN,
        message=f"Ordinary text can forge {subject.quote_tokens(forged)}.",
        example=f"The text {subject.quote_tokens(forged[:1])} gets the id {forged[0]}.",
        fix=fix,
        token_ids=forged,
    )


def padding(subject: Subject) -> Finding:
    """Find out whether there is a pad token, and whether it differs from EOS."""
    pad, eos = subject.roles.get("pad"), subject.roles.get("eos")
    if pad not in (None, eos):
        return passed(f"It pads with {pad}.")
    if pad is None:
        return Finding(
            status=WARN,
            message="It has no pad token.",
            example="tokenizer(texts, padding=True) raises an error.",
            fix="Add one with add_special_tokens, and call resize_token_embeddings on the model.",
        )
    token_id = subject.tokenizer.backend.token_to_id(pad)
    return Finding(
        status=WARN,
        message=f"It pads with its EOS token, {pad}.",
        example="DataCollatorForLanguageModeling then gives every EOS the label -100.",
        fix="Train with --pad-token '<|pad|>', or mask the labels by the attention mask.",
        token_ids=[] if token_id is None else [token_id],
    )


def chat_template(subject: Subject) -> Finding:
    """Find out whether the chat template renders, and whether each marker is a single token."""
    tokenizer = subject.tokenizer
    if not tokenizer.default_chat_template:
        return skipped("It has no chat template.")
    try:
        markers = find_markers(render_example(tokenizer, subject.roles))
    except UserError as error:
        return Finding(
            status=FAIL,
            message="The chat template does not render a plain conversation.",
            example=str(error),
            fix="Correct the template.",
        )
    added = {token.content for token in tokenizer.backend.get_added_tokens_decoder().values()}
    fix = "Add each as a special token, and resize the model's embeddings."
    if tokenizer.split_special_tokens and {*markers} & {*tokenizer.special_tokens}:
        added -= {*tokenizer.special_tokens}
        fix = "Set split_special_tokens to false in tokenizer_config.json."
    if not (split := [marker for marker in markers if marker not in added]):
        return passed("The template renders, and each of its markers is a single token.")
    # Some models, such as Llama 2, were trained with markers like [INST] as plain text.
    is_meant_as_token = any("|" in marker or marker in tokenizer.special_tokens for marker in split)
    pieces = " ".join(quote(token.text) for token in tokenizer.tokenize(split[0]))
    return Finding(
        status=FAIL if is_meant_as_token else WARN,
        message=f"The chat template's {join_names(split)} will be encoded as plain text.",
        example=f"{split[0]} becomes {pieces}.",
        fix=fix,
    )


def double_bos(subject: Subject) -> Finding:
    """Find out whether a text or a rendered chat gets BOS twice."""
    tokenizer = subject.tokenizer
    if not (before := tokenizer.added_around_text[0]):
        return passed("It adds no token before a text.")
    bos_id, bos = before[0], tokenizer.token_text(before[0])
    if before[1:2] == [bos_id]:
        return Finding(
            status=FAIL,
            message=f"Its post-processor adds {bos} twice.",
            example=f"Every text begins with the ids {before}.",
            fix="Remove one from the post_processor in tokenizer.json.",
            token_ids=[bos_id],
        )
    try:
        chat = render_example(tokenizer, subject.roles)
    except UserError:
        chat = ""
    if not chat.startswith(bos):
        return passed(f"It adds {bos} once.")
    return Finding(
        status=WARN,
        message=f"Both the chat template and the post-processor add {bos}.",
        example=f"Encoding a rendered chat gives {bos} {bos} at its start.",
        fix="Let apply_chat_template tokenize, or encode its text with add_special_tokens=False.",
        token_ids=[bos_id],
    )
