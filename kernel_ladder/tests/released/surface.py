"""A release's public surface: lists it, and says where today's code breaks such a list.

To list a new release, run this file from that release's root:

    PYTHONPATH=. python kernel_ladder/tests/released/surface.py > surface.json
"""

import dataclasses
import enum
import functools
import importlib
import inspect
import json
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer

COURSE = ("utils", "phase", "final", "kernel_ladder")
# Public, although they are in no `__all__` and no doc, example or handed-in file imports them.
NAMED_IN_PROSE = (
    "phase5_complete.triton_ops:gelu",
    "phase5_complete.triton_ops:layer_norm",
    "phase5_complete.triton_ops:layer_norm_gelu",
    "phase5_complete.triton_ops:swish",
    "utils.benchmark:Workload",
    "utils.benchmark:measure",
    "utils.build.launcher:Launcher",
    "utils.build.nvcc:resource_report",
    "utils.exercise:NOT_WRITTEN_YET",
    "utils.operators:operator",
    "utils.records:Record",
    "utils.records:Section",
    "utils.records:Target",
    "utils.results:Results",
    "utils.results:load_results",
    "utils.rungs:Rung",
    "utils.rungs:choose",
)
WHOLE_MODULES = ("utils.build.errors",)

_IMPORT = re.compile(r"from ((?:utils|phase|final)[\w.]*) import (\([^)]*\)|[\w, ]+)")
_OBJECT = "..."  # stands for a default that is no plain literal


def public_names(root: Path) -> list[str]:
    names = set(NAMED_IN_PROSE)
    modules = set(WHOLE_MODULES)
    for path in root.glob("*/**/*"):
        file = path.relative_to(root)
        if path.suffix not in (".py", ".md", ".ipynb") or file.parts[0].startswith("."):
            continue
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".py" and "\n__all__ = " in text:
            modules.add(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
        handed_in = file.parts[0] != "kernel_ladder" and "# BEGIN SOLUTION" in text
        if path.suffix != ".py" or file.parts[0] == "examples" or handed_in:
            for module, listed in _IMPORT.findall(text):
                names.update(f"{module}:{name}" for name in re.findall(r"\w+", listed))
    for name in modules:
        module = importlib.import_module(name)
        own = [key for key, value in vars(module).items() if _module_of(value).startswith(name)]
        names.update(f"{name}:{key}" for key in getattr(module, "__all__", own) if key[0] != "_")
    return sorted(names)


def find(name: str) -> Any:
    """The object that "module:name" or "module:Class.method" means."""
    module, _, attributes = name.partition(":")
    found = importlib.import_module(module)
    for attribute in attributes.split("."):
        if hasattr(found, attribute):
            found = getattr(found, attribute)
        elif inspect.ismodule(found):
            found = pkgutil.resolve_name(f"{found.__name__}.{attribute}")
        else:  # a dataclass's field without a default
            found = getattr(found, "__dataclass_fields__", {})[attribute]
    return found


def signature_of(value: Any) -> str | None:
    """Its parameters as source text, without annotations; None if it is not ours to call."""
    function = value.func if isinstance(value, functools.partial) else value
    if not (callable(value) and _module_of(function).startswith(COURSE)):
        return None
    try:
        declared = inspect.signature(value).parameters.values()
    except ValueError:  # an exception that keeps its built-in constructor
        return None
    plain = [p.replace(annotation=p.empty, default=_literal(p.default)) for p in declared]
    return str(inspect.Signature(plain))


def python_surface(root: Path) -> dict[str, str | None]:
    surface = {}
    seen = set()
    for name in public_names(root):
        value = find(name)
        surface[name] = signature_of(value)
        if inspect.isclass(value) and value not in seen:
            seen.add(value)
            for member in _members(value):
                surface[f"{name}.{member}"] = signature_of(find(f"{name}.{member}"))
    return surface


def signature_breaks(released: str, today: str) -> Iterator[str]:
    """Why a call that fits `released` might not fit `today`, or might mean something else."""
    old, new = _parameters(released), _parameters(today)
    kinds = {parameter.kind for parameter in new.values()}
    positional = [p.name for p in new.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for index, before in enumerate(old.values()):
        after = new.get(before.name)
        if before.kind in (before.VAR_POSITIONAL, before.VAR_KEYWORD):
            if before.kind not in kinds:
                yield f"{before} is gone"
        elif after is None:
            yield f"{before.name} is gone"
        elif before.kind != before.KEYWORD_ONLY and positional[index : index + 1] != [after.name]:
            yield f"{before.name} has moved"
        elif after.kind == after.POSITIONAL_ONLY != before.kind:
            yield f"{before.name} can no longer be named"
        elif before.default is not before.empty and after.default is after.empty:
            yield f"{before.name} has lost its default"
        elif before.default not in (before.empty, _OBJECT, after.default):
            yield f"{before.name} has another default"
    for added in new.values():
        variadic = added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)
        if added.name not in old and added.default is added.empty and not variadic:
            yield f"{added.name} is new and has no default"


def command_surface() -> dict[str, dict[str, str]]:
    """Each command's arguments, by position, and flags, with what each of them takes."""
    from kernel_ladder.cli import build_app

    return dict(_commands("ladder", typer.main.get_command(build_app())))


def command_breaks(released: dict[str, str], today: dict[str, str]) -> Iterator[str]:
    for name, before in released.items():
        if name not in today:
            yield f"{name} is gone"
        elif not set(before.split()) <= set(today[name].split()):
            yield f"{name} was `{before}` and is `{today[name]}`"
    for name, after in today.items():
        if name not in released and "optional" not in after:
            yield f"{name} is new and required"


def _commands(name: str, command: Any) -> Iterator[tuple[str, dict[str, str]]]:
    described = {}
    hints = get_type_hints(command.callback) if command.callback else {}
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for parameter in command.params:
        words = ["switch" if getattr(parameter, "is_flag", False) else "value"]
        words += [] if parameter.required else ["optional"]
        words += ["repeatable"] if parameter.multiple or parameter.nargs == -1 else []
        words += [f"={choice}" for choice in _choices(hints.get(parameter.name))]
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        described.update(dict.fromkeys(spellings, " ".join(words)))
    yield name, described
    for child_name, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {child_name}", child)


def _choices(hint: Any) -> list[Any]:
    if isinstance(hint, enum.EnumMeta):
        return [member.value for member in hint]  # type: ignore[var-annotated]
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [choice for part in get_args(hint) for choice in _choices(part)]


def _members(cls: type) -> list[str]:
    ours = [base for base in cls.__mro__ if base.__module__.startswith(COURSE)]
    names = {name for base in ours for name in vars(base)}
    names.update(f.name for f in (dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()))
    return sorted(name for name in names if name[0] != "_" or name == "__call__")


def _module_of(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def _literal(default: Any) -> Any:
    plain = type(default) in (type(None), bool, int, float, str)
    return default if plain or default is inspect.Parameter.empty else _OBJECT


def _parameters(signature: str) -> dict[str, inspect.Parameter]:
    function = eval(f"lambda {signature[1:-1]}: None")
    return dict(inspect.signature(function).parameters)


if __name__ == "__main__":
    listing = {"python": python_surface(Path.cwd()), "commands": command_surface()}
    print(json.dumps(listing, indent=1))
