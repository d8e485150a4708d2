"""Let a public function take the fields of its option objects as plain keywords.

The `TypedDict` classes list those keywords for editors and type checkers. The option classes
document them.
"""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from difflib import get_close_matches
from functools import wraps
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, get_args

from pipelines.models.hub_cache import hub_cache
from tokenizer_training.options import Options, errors_name_arguments

P = ParamSpec("P")
R = TypeVar("R")


class Reading(TypedDict, total=False):
    """The fields of `ReadOptions`."""

    column: str | int | Sequence[str]
    join: Sequence[str]
    role: Sequence[str]
    separator: str
    format: str | None
    encoding: str | None
    header: Literal["yes", "no"] | None
    max_bytes: str | int | None
    spread: bool
    skip_bad_records: bool
    parallel: bool


class Splitting(Reading, total=False):
    """The fields of `ReadOptions` and `HoldoutOptions`."""

    holdout: float | None
    validation: str | os.PathLike[str] | None
    keep_near_duplicates: bool


class TrainingTokenizers(Splitting, total=False):
    """The keywords of `train_tokenizers`, which add those of `TokenizerOptions`."""

    algorithm: Sequence[str]
    vocab_size: int | Sequence[str | int]
    style: str | None
    profile: str | None
    split_pattern: str | None
    digits: str | None
    runtime: Sequence[str]
    parity: str | os.PathLike[str] | None
    special_token: Sequence[str]
    reserved: int
    pad_token: str | None
    chat_template: str | os.PathLike[str] | None
    allow_special: bool
    standardize: bool
    sample_bytes: str | int


class Hyperparameters(TypedDict, total=False):
    """The fields of `ModelOptions` that apply to a trained model too."""

    context: int | None
    train_stride: int | None
    batch_size: int | None
    muon_learning_rate: float | None
    adamw_learning_rate: float | None
    weight_decay: float | None
    dropout: float | None
    input_noise: float | None


class NewModel(Hyperparameters, total=False):
    """The fields of `ModelOptions`."""

    size: str | os.PathLike[str]
    layers: int | None
    heads: int | None
    untied_head: bool | None
    width: int | None


class Training(Splitting, Hyperparameters, total=False):
    """What all training takes, which adds the fields of `LaunchOptions`."""

    processes: int
    report_to: Sequence[str]
    checkpoint_steps: int | None


class Duration(TypedDict, total=False):
    """The fields of `Budget`."""

    minutes: float | None
    steps: int | None
    epochs: float | None
    schedule: str | None


class Pretraining(Training, Duration, NewModel):
    """The keywords of `pretrain`."""


class Running(Pretraining, TrainingTokenizers):
    """The keywords of `run`."""


class Extending(Training, total=False):
    """The keywords of `extend`, which add those of `ContinueOptions`."""

    weights: str
    lora_learning_rate: float | None
    kl_weight: float | None


class Continuing(Extending, Duration):
    """The keywords of `continue_pretraining`."""


class Ranking(Splitting, NewModel, total=False):
    """The keywords of `rank`, which add those of `RankOptions`."""

    minutes: float | None
    steps: int | None
    seeds: int
    budget: Literal["flops", "bytes"]
    processes: int | None


class Comparing(Reading, total=False):
    """The keywords of `compare`, which add those of `MetricOptions`."""

    renyi_order: float
    efficiency_over: Literal["whole", "used"]
    width: int
    context: int
    profile: str | None
    sample_bytes: str | int


class Sampling(TypedDict, total=False):
    """The fields of `SamplingOptions`."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None


class Generating(Sampling, Reading):
    """The keywords of `generate`."""


class Pushing(TypedDict, total=False):
    """The fields of `PushOptions`."""

    public: bool
    with_report: bool
    license: str | None
    card: str | None


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Move a function's `**settings` into its option objects, and make its errors name arguments.

    A keyword overrides the field of an object that is given too. Each call has its own Hub cache.
    """
    signature, groups = inspect.signature(function), option_groups(function)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    settings = signature.parameters.get("settings")
    listed = get_args(settings.annotation)[0].__annotations__ if settings else {}
    parameters += [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
        )
        for options_class in groups.values()
        for field in fields(options_class)
        if field.name in listed
    ]
    defaults = {f.name: f.default for options in groups.values() for f in fields(options)}
    defaults |= {parameter.name: parameter.default for parameter in parameters}

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with errors_name_arguments(defaults, [*args, *kwargs.values()]), hub_cache():
            gather_options(kwargs, groups)
            for name in kwargs.keys() - defaults:
                close = get_close_matches(name, defaults, n=1)
                hint = f". Did you mean {close[0]!r}?" if close else ""
                raise TypeError(f"{function.__name__}() got an unexpected keyword {name!r}{hint}")
            return function(*args, **kwargs)

    vars(call)["__signature__"] = signature.replace(parameters=parameters)
    return call


def option_groups(function: Callable[..., object]) -> dict[str, type[Options]]:
    """Return the class of each parameter that takes an option object."""
    return {
        name: member
        for name, parameter in inspect.signature(function).parameters.items()
        for member in get_args(parameter.annotation)
        if isinstance(member, type) and issubclass(member, Options)
    }


def gather_options(kwargs: dict[str, Any], groups: dict[str, type[Options]]) -> None:
    """Replace each keyword that is an option's field by an object that holds it."""
    for name, options_class in groups.items():
        given = {f.name: kwargs.pop(f.name) for f in fields(options_class) if f.name in kwargs}
        options = kwargs.get(name)
        if not isinstance(options, options_class | None):
            expected = f"{options_class.__name__}, or leave it out and give its fields as keywords"
            raise TypeError(f"{name}={options!r} is of the wrong type. Give a {expected}.")
        if given:
            kwargs[name] = options.with_changes(**given) if options else options_class(**given)
