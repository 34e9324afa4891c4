"""Prints the command line and the Python interface of whichever hguard is installed beside this Python, as JSON."""

import inspect
import json
import sys
from contextlib import suppress
from importlib.metadata import entry_points

import click

from hguard.supervisor import api


def root_command():
    """Taken from the installed entry point, so that the modules are free to move."""
    found = []
    click.Command.main = lambda command, *_, **__: found.append(command)
    [entry] = entry_points(group="console_scripts", name="hguard")
    sys.argv = ["hguard", "--help"]
    with suppress(SystemExit):
        entry.load()()
    return found[0]


def parameter(declared):
    kind = declared.type
    return {
        "type": kind.name,
        "choices": dict.fromkeys(getattr(kind, "choices", ()), True),
        "range": [getattr(kind, bound, None) for bound in ("min", "max", "min_open", "max_open")],
        "values": declared.nargs,
        "repeats": declared.multiple,
        "is_flag": getattr(declared, "is_flag", False),
    }


def command(declared, parent=None):
    context = click.Context(declared, parent, **declared.context_settings)
    parameters = declared.get_params(context)
    options = [one for one in parameters if isinstance(one, click.Option)]
    arguments = [one for one in parameters if isinstance(one, click.Argument)]
    names = declared.list_commands(context) if isinstance(declared, click.Group) else []
    return {
        "flags": {flag: parameter(one) for one in options for flag in (*one.opts, *one.secondary_opts)},
        "arguments": dict(enumerate(map(parameter, arguments))),
        "required": sum(one.required for one in parameters),
        "commands": {name: command(declared.get_command(context, name), context) for name in names},
    }


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        "required": [one.name for one in parameters if one.default is one.empty],
        "positions": {at: one.name for at, one in enumerate(parameters) if one.kind < one.KEYWORD_ONLY},
        "keywords": {one.name: repr(one.default) for one in parameters if one.kind != one.POSITIONAL_ONLY},
    }


def public(name):
    value = getattr(api, name)
    if not inspect.isclass(value):
        return signature(value)
    if issubclass(value, Exception):
        bases = [base.__name__ for base in value.__mro__]
        return {"exit_code": value.exit_code, "bases": dict.fromkeys(bases, True)}
    if name == "Options":
        defaults = {field: repr(default) for field, default in value()._asdict().items()}
        return {"is_tuple": issubclass(value, tuple), "order": dict(enumerate(value._fields)), "defaults": defaults}
    fields = [field for base in value.__mro__ for field in inspect.get_annotations(base)]
    members = [member for member in dir(value) if not member.startswith("_")]
    return {"members": dict.fromkeys([*fields, *members], True)}


print(json.dumps({"hguard": command(root_command()), "api": {name: public(name) for name in api.__all__}}))
