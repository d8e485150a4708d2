"""Load, check and render chat templates, without importing torch."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.models.templates import Message, RunawayTemplateError, render_chat
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import missing_path_error, path_exists


@dataclass(frozen=True)
class ChatFormat:
    """A Jinja chat template, with the markers that it needs as special tokens."""

    template: str
    markers: tuple[str, ...]


CHATML = ChatFormat(
    template=(
        "{% for message in messages %}"
        "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
        "{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
    ),
    markers=("<|im_start|>", "<|im_end|>"),
)
# These are the forms of <<SYS>>, of <|user|>, </s> and <start_of_turn>, and of [INST] and [gMASK].
_MARKER = re.compile(
    r"<</?[A-Za-z]\w*>>|<[|｜]?/?[A-Za-z][\w▁.:/-]*[|｜]?>|\[/?[a-z]?[A-Z][A-Z0-9_]+\]"
)
_ROLES = "bos", "eos", "unk", "pad"
_SYSTEM_MESSAGE = {"role": "system", "content": "Instructions"}
_CONVERSATION = [
    {"role": "user", "content": "First question"},
    {"role": "assistant", "content": "First answer"},
    {"role": "user", "content": "Second question"},
]


def load_chat_format(argument: str | os.PathLike[str]) -> ChatFormat:
    """Return the built-in format `chatml`, or the format of the Jinja template in a file."""
    if argument == "chatml":
        return CHATML
    name = os.fspath(argument)
    template, subject = _read_template(name), f"The chat template {name}"

    def render(messages: Sequence[Message], *, reply: bool) -> str:
        # BOS and EOS are the tokenizer's own, so they must not be taken for markers.
        roles = dict.fromkeys(_ROLES, "\n")
        return render_chat(template, messages, roles, subject, add_generation_prompt=reply)

    texts = [render(_CONVERSATION, reply=True), render(_CONVERSATION[:2], reply=False)]
    for message in _CONVERSATION:
        if message["content"].lower() not in texts[0].lower():
            raise UserError(
                f"{subject} leaves out the {message['role']}'s messages. It must write the "
                "`content` of each item of `messages`."
            )
    with _ignore_errors_but_runaways():  # Some formats have no system role, and refuse one.
        texts.append(render([_SYSTEM_MESSAGE, *_CONVERSATION], reply=True))
    return ChatFormat(template, tuple(find_markers("\n".join(texts))))


def find_markers(chat: str) -> list[str]:
    """Return each string of a rendered chat that has the form of a special token."""
    return list(dict.fromkeys(_MARKER.findall(chat)))


def render_example(tokenizer: HFTokenizer, roles: Mapping[str, str]) -> str:
    """Render a short conversation with the tokenizer's template and these special tokens."""
    return render_messages(replace(tokenizer, roles=dict(roles)), _CONVERSATION)


def template_texts(tokenizer: HFTokenizer) -> list[str]:
    """Return what the chat templates may write: some rendered chats, and all their literal text."""
    from jinja2 import Environment, TemplateError

    given, texts = tokenizer.chat_template or [], list[str]()
    for template in [given] if isinstance(given, str) else [each["template"] for each in given]:
        for first in ([], [{"role": "system", "content": "Hello"}]):
            with _ignore_errors_but_runaways():
                single = replace(tokenizer, chat_template=template)
                texts.append(render_messages(single, [*first, *_CONVERSATION]))
        with suppress(TemplateError):
            for _, kind, text in Environment().lex(template):
                if kind in ("data", "string"):
                    texts.append(text[1:-1].replace("\\n", "\n") if kind == "string" else text)
    return texts


def check_roles(chat: ChatFormat, roles: Mapping[str, str], tokenizer: str) -> None:
    """Raise an error if the template needs a special token, such as BOS, that `roles` lacks."""
    with _ignore_errors_but_runaways():
        subject = "The chat template"
        render_chat(chat.template, _CONVERSATION, roles, subject, add_generation_prompt=True)
        return
    missing = [f"{role}_token" for role in _ROLES if role not in roles]
    needed = join_names(name for name in missing if name in chat.template)
    raise UserError(
        f"The chat template uses {needed or 'a special token'}, which {tokenizer} does not "
        "have. Remove that from the template, or choose another --algorithm or --style."
    )


def refuse_runaway_template(tokenizer: HFTokenizer) -> None:
    """Raise if the chat template would hang whoever gets a copy of it."""
    with _ignore_errors_but_runaways():
        render_messages(tokenizer, _CONVERSATION)


@contextmanager
def _ignore_errors_but_runaways() -> Iterator[None]:
    try:
        yield
    except RunawayTemplateError:
        raise
    except UserError:
        pass


def text_after_reply(tokenizer: HFTokenizer) -> str:
    """Return what the template writes between a reply and the next message, if it renders."""
    reply, question = (message["content"] for message in _CONVERSATION[1:])
    with suppress(UserError):
        chat = render_messages(tokenizer, _CONVERSATION)
        if match := re.search(f"(?is){reply}(.*){question}", chat):
            return match[1].rstrip()
    return ""


def end_of_turn_id(tokenizer: HFTokenizer) -> int | None:
    """Return the id of the first special token that follows a reply, such as `<|im_end|>`."""
    markers = tokenizer.find_special_tokens(text_after_reply(tokenizer))
    return tokenizer.backend.token_to_id(markers[0]) if markers else None


def markers_after_reply(tokenizer: HFTokenizer) -> list[str]:
    """Return the special tokens that follow a reply, within a chat or at its end."""
    text = text_after_reply(tokenizer)
    with suppress(UserError):
        chat = render_messages(tokenizer, _CONVERSATION[:2], reply=False)
        text += chat.partition(_CONVERSATION[1]["content"])[2]
    return tokenizer.find_special_tokens(text)


def render_messages(tokenizer: HFTokenizer, messages: Sequence[Message], reply: bool = True) -> str:
    """Render a chat with the tokenizer's template. With `reply`, it ends where a reply begins."""
    if not (template := tokenizer.default_chat_template):
        raise UserError(
            f"{tokenizer.name} has no chat template. Leave out --chat, and the model continues "
            "the prompt as plain text."
        )
    roles = tokenizer.named_tokens | tokenizer.roles
    subject = f"The chat template of {tokenizer.name}"
    return render_chat(template, messages, roles, subject, add_generation_prompt=reply)


def _read_template(name: str) -> str:
    path, remedy = Path(name).expanduser(), "--chat-template takes chatml or a Jinja file."
    if not path_exists(name):
        if not name or "{{" in name:
            raise UserError(f"{remedy} Save the template in a file, and give its path.")
        raise missing_path_error(name, remedy)
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))  # It knows every byte order mark.
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror}. {remedy}") from None
    except UnicodeError:
        raise UserError(f"The chat template {name} is not UTF-8. Save it as that.") from None
    # A whole configuration would render too, with all its other keys around each conversation.
    if re.match(r'\s*\{\s*"', text) and '"chat_template"' in text:
        raise UserError(f"{name} is JSON. Save its chat_template in a Jinja file, and give that.")
    return re.sub(r"\r\n?", "\n", text)
