"""Checks of special tokens, padding and chat templates."""

from dataclasses import replace

from pipelines.check.result import FAIL, WARN, Finding, passed, skipped
from pipelines.check.subject import Subject, as_ids, quote
from pipelines.check.text import describe_change
from pipelines.models.chat import find_markers, markers_after_reply, render_example
from pipelines.models.files import read_model_config
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.loading.config import read_added_tokens
from tokenizer_training.training.saving import TOKENIZER_FILE

_KEEP_TEXT_AFTER_MARKERS = "stop the normalizer or pre-tokenizer from changing text after a marker."


def special_tokens(subject: Subject) -> Finding:
    """Find special tokens that have a wrong id, cannot be produced, or can be forged by text."""
    tokenizer, backend = subject.tokenizer, subject.tokenizer.backend
    named = dict.fromkeys({**tokenizer.missing_roles, **tokenizer.named_tokens}.values())
    if missing := [token for token in named if backend.token_to_id(token) is None]:
        return Finding(
            status=FAIL,
            message=f"Its settings name {join_names(missing)}, which the vocabulary lacks.",
            example=f"transformers gives {missing[0]} a new id, which has no trained embedding.",
            fix="Name a token of the vocabulary in tokenizer_config.json, or add this one to it.",
        )
    if misnumbered := _find_wrong_ids(subject):
        return misnumbered
    tokens = list(dict.fromkeys([*tokenizer.special_tokens, *tokenizer.roles.values()]))
    ids = [backend.token_to_id(token) or 0 for token in tokens]
    if not tokens:
        return skipped("It has no special tokens.")
    # transformers makes a special token of each role, whatever tokenizer.json says.
    listed = dict(zip(ids, tokenizer.special_tokens, strict=False))
    tries = [(i, text) for i, token in listed.items() for text in (f"a {token} b", f"a{token}b")]
    rows = tokenizer.encode([text for _, text in tries], allow_special=True)
    if failed := {i: text for (i, text), row in zip(tries, rows, strict=True) if i not in row}:
        lost = sorted(failed)
        names = join_names(quote(listed[token_id]) for token_id in lost)
        return Finding(
            status=FAIL,
            message=f"Text that spells {names} does not always give its id.",
            example=f"In {quote(failed[lost[0]])}, it is spelled in pieces.",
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


def _find_wrong_ids(subject: Subject) -> Finding | None:
    """Compare each id that the files state for a token with the id that it has when loaded."""
    backend, folder = subject.tokenizer.backend, subject.tokenizer.folder
    frames = backend.encode(""), backend.encode("", "")
    stated = {"post_processor": [p for e in frames for p in zip(e.ids, e.tokens, strict=True)]}
    if folder:
        saved = read_model_config(str(folder), TOKENIZER_FILE).get("added_tokens", [])
        listed = [(token["id"], token["content"]) for token in saved]
        listed += [(token_id, token.content) for token_id, token in read_added_tokens(folder)]
        stated["list of added tokens"] = [
            p for p in listed if backend.token_to_id(p[1]) is not None
        ]
    for place, pairs in stated.items():
        if wrong := {token: i for i, token in pairs if backend.token_to_id(token) != i}:
            token, token_id = next(iter(wrong.items()))
            own = backend.token_to_id(token)
            return Finding(
                status=FAIL,
                message=f"Its {place} has the wrong id for {join_names(map(quote, wrong))}.",
                example=f"It says {token_id} for {quote(token)}, which "
                + ("the vocabulary lacks." if own is None else f"loads with the id {own}."),
                fix=f"In {TOKENIZER_FILE}, give the post_processor the vocabulary's ids."
                if place == "post_processor"
                else f"Loading closes gaps between added tokens. In {TOKENIZER_FILE}, put each "
                "in the model's vocab with the id that it was trained with, and list that id.",
                token_ids=sorted(wrong.values()),
            )
    return None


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
        fix="Mask the labels by the attention mask, or "
        + ("train with --pad-token '<|pad|>'." if subject.is_ours else "pad with another token."),
        token_ids=[] if token_id is None else [token_id],
    )


def chat_template(subject: Subject) -> Finding:
    """Find out whether the chat template renders, and whether a model reads it as it is meant."""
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
        sound = passed("The template renders, and each of its markers is a single token.")
        return _find_endless_turn(subject) or _find_changed_chat(subject) or sound
    # Some models, such as Llama 2, were trained with markers like [INST] as plain text.
    is_meant_as_token = any("|" in marker or marker in tokenizer.special_tokens for marker in split)
    pieces = " ".join(quote(token.text) for token in tokenizer.tokenize(split[0]))
    if not is_meant_as_token and (endless := _find_endless_turn(subject)):
        return endless
    return Finding(
        status=FAIL if is_meant_as_token else WARN,
        message=f"The chat template's {join_names(split)} will be encoded as plain text.",
        example=f"{split[0]} becomes {pieces}.",
        fix=fix,
    )


def _find_endless_turn(subject: Subject) -> Finding | None:
    if not subject.model_configs:  # The model that will get this tokenizer may yet list the id.
        return None
    tokenizer = replace(subject.tokenizer, roles=subject.roles)
    configs = subject.model_configs.values()
    stops = [i for config in configs for i in as_ids(config.get("eos_token_id"))]
    ids = [tokenizer.backend.token_to_id(token) or 0 for token in markers_after_reply(tokenizer)]
    if not ids or any(i in stops or i == tokenizer.role_id("eos") for i in ids):
        return None
    return Finding(
        status=FAIL,
        message=f"A turn ends with {subject.quote_tokens(ids[:1])}, but no file lists that as EOS.",
        example="After its reply, the model goes on to write the next turns too.",
        fix=f"Add {ids[0]} to eos_token_id in generation_config.json.",
        token_ids=ids[:1],
    )


def _find_changed_chat(subject: Subject) -> Finding | None:
    tokenizer, chat = subject.tokenizer, subject.chat
    (decoded,) = tokenizer.decode(tokenizer.encode([chat], allow_special=True))
    if decoded == chat or tokenizer.is_lossy_by_design:
        return None
    added = tokenizer.backend.get_added_tokens_decoder().values()
    strips = any(token.content in chat and (token.lstrip or token.rstrip) for token in added)
    return Finding(
        status=WARN,
        message="A rendered chat does not decode back to itself.",
        example=describe_change(chat, decoded),
        fix="Unless a model was already tuned with these ids, "
        + ("turn off lstrip and rstrip for the markers." if strips else _KEEP_TEXT_AFTER_MARKERS),
    )


def double_bos(subject: Subject) -> Finding:
    """Find out whether a text and a rendered chat each get BOS once."""
    tokenizer = subject.tokenizer
    if not (before := tokenizer.added_around_text[0]):
        return passed("It adds no token before a text.")
    if (bos := tokenizer.backend.id_to_token(bos_id := before[0])) is None:
        return skipped("The id that it adds has no token. See special_tokens.")
    if before[1:2] == [bos_id]:
        return Finding(
            status=FAIL,
            message=f"Its post-processor adds {bos} twice.",
            example=f"Every text begins with the ids {before}.",
            fix="Remove one from the post_processor in tokenizer.json.",
            token_ids=[bos_id],
        )
    if subject.chat and bos == subject.roles.get("bos") and bos not in subject.chat:
        return Finding(
            status=WARN,
            message=f"Plain text gets {bos}, but a chat gets none.",
            example=f"apply_chat_template adds nothing to {quote(subject.chat)}.",
            fix="Unless a model was tuned without it, begin the template with {{ bos_token }}.",
            token_ids=[bos_id],
        )
    if not subject.chat.startswith(bos):
        return passed(f"It adds {bos} once.")
    return Finding(
        status=WARN,
        message=f"Both the chat template and the post-processor add {bos}.",
        example=f"Encoding a rendered chat gives {bos} {bos} at its start.",
        fix="Let apply_chat_template tokenize, or encode its text with add_special_tokens=False.",
        token_ids=[bos_id],
    )
