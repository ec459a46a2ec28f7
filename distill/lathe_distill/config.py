"""The config file: its keys, their defaults and their limits."""

import dataclasses
import difflib
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from .errors import DistillError
from .files import numbered_lines

DATA_SET_PREFIX = "hf:"


def _within(default: float, least: float, most: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (least, most)})


@dataclass(frozen=True)
class Stage:
    steps: int = 1000
    learning_rate: float = 0.0  # 0 follows the size of the weights
    batch_size: int = _within(32, 1)
    micro_batch_size: int = _within(8, 1)
    weight_decay: float = 0.01
    ramp: float = _within(0.05, 0, 1)


@dataclass(frozen=True)
class Teacher(Stage):
    steps: int = 200
    model: str = ""


@dataclass(frozen=True)
class WarmUp(Stage):
    data: str = ""
    max_length: int = _within(512, 2)


@dataclass(frozen=True)
class Distill(Stage):
    logit_weight: float = 1.0
    temperature: float = _within(5.0, 0.01)
    attention_weight: float = 10.0
    attention_depth: float = _within(0.8, 0, 1)


@dataclass(frozen=True)
class Gate:
    enabled: bool = True
    tasks: tuple[str, ...] = ()
    text: str = ""
    policy: str = ""
    args: tuple[str, ...] = ()


@dataclass(frozen=True)
class Config:
    version: Literal[1] = 1
    model: str = ""
    data: str = ""
    output: str = "distilled"
    raw: bool = False
    max_length: int = _within(512, 2)
    sub_norms: bool = True
    seed: int = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bf16", "f32"] = "auto"
    parallel: Literal["ddp", "fsdp"] = "ddp"
    recompute: bool = False
    checkpoint_steps: int = _within(100, 1)
    lathe: str = "lathe"
    head_type: Literal["bf16", "q8_0", "q6_k"] = "bf16"
    teacher: Teacher = Teacher()
    warm_up: WarmUp = WarmUp()
    distill: Distill = Distill()
    gate: Gate = Gate()


_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}
_PATHS = {"data", "output", "warm_up.data", "gate.tasks", "gate.text", "gate.policy"}
_NAMES_OR_PATHS = {"model", "teacher.model", "lathe"}


def read_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    """Paths, in the overrides too, are relative to the file's folder."""
    try:
        table = tomllib.loads("".join(line for _, line in numbered_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise DistillError(f"{path} is not TOML: {error}") from None
    table = _lower_keys(table)
    for override in overrides:
        _override(table, override)
    try:
        config: Config = _build(Config, table, "", path.resolve().parent)
        _check_needs(config, table)
    except DistillError as error:
        raise DistillError(f"{path}: {error}") from None
    if not config.warm_up.data:
        return dataclasses.replace(config, warm_up=WarmUp(steps=0))
    return config


def _lower_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    lowered = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise DistillError(f"{key.lower()} is set twice in the config; keep one")
        lowered[key.lower()] = _lower_keys(value) if isinstance(value, dict) else value
    return lowered


def _override(table: dict[str, Any], override: str) -> None:
    name, equals, text = override.partition("=")
    *sections, key = name.strip().lower().split(".")
    for section in sections:
        table = table.setdefault(section, {}) if isinstance(table, dict) else table
    if not equals or not isinstance(table, dict):
        raise DistillError(f"--set {override}: write KEY=VALUE, such as distill.steps=500")
    try:
        table[key] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        table[key] = text


def _build(kind: Any, table: Mapping[str, Any], prefix: str, folder: Path) -> Any:
    fields = {each.name: each for each in dataclasses.fields(kind)}
    values = {}
    for key, value in ({"output": Config.output, **table} if kind is Config else table).items():
        name = prefix + key
        if key not in fields:
            near = difflib.get_close_matches(key, fields, 1) or list(fields)
            raise DistillError(f"{name} is no setting; try {', '.join(prefix + n for n in near)}")
        if not dataclasses.is_dataclass(fields[key].type):
            values[key] = _locate(name, _check(name, value, fields[key]), folder)
        elif isinstance(value, dict):
            values[key] = _build(fields[key].type, value, f"{name}.", folder)
        else:
            raise DistillError(f"{name} must be a section, [{name}]")
    return kind(**values)


def _check(name: str, value: Any, declared: "dataclasses.Field[Any]") -> Any:
    kind: Any = declared.type
    if get_origin(kind) is Literal:
        choice = value.lower() if isinstance(value, str) else value
        if choice not in get_args(kind):
            choices = " or ".join(map(str, get_args(kind)))
            raise DistillError(f"{name} is {value!r}, but must be {choices}")
        return choice
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise DistillError(f"{name} is {value!r}, but must be a list of strings")
        return tuple(items)
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise DistillError(f"{name} is {value!r}, but must be {_KINDS[kind]}")
    least, most = declared.metadata.get("range", (0, math.inf))
    if kind in (int, float) and not (least <= value <= most and math.isfinite(value)):
        limit = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise DistillError(f"{name} is {value}, but must be {limit}")
    return kind(value)


def _locate(name: str, value: Any, folder: Path) -> Any:
    if name not in _PATHS | _NAMES_OR_PATHS or not value:
        return value
    if isinstance(value, tuple):
        return tuple(_locate(name, item, folder) for item in value)
    if name.endswith("data") and value.startswith(DATA_SET_PREFIX):
        rest = value.removeprefix(DATA_SET_PREFIX)
        return f"{DATA_SET_PREFIX}{folder / rest}" if rest.startswith(".") else value
    path = (folder / Path(value).expanduser()).resolve()
    is_there = path.is_file() if name == "lathe" else path.exists()
    return str(path) if name in _PATHS or is_there or value.startswith((".", "~")) else value


def _check_needs(config: Config, table: Mapping[str, Any]) -> None:
    if not config.model:
        raise DistillError("set model to a checkpoint's folder or hub name")
    if not config.output:
        raise DistillError("set output to a folder for the results")
    if not config.data and (config.teacher.steps or config.distill.steps):
        raise DistillError("set data to the task's examples")
    if not config.warm_up.data and table.get("warm_up", {}).get("steps"):
        raise DistillError("warm_up has steps but no text; set warm_up.data")
    if config.gate.enabled and not (config.gate.tasks or config.gate.text):
        raise DistillError(
            "the gate needs held-out evidence; set gate.tasks or gate.text, or gate.enabled = false"
        )
