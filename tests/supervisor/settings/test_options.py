from math import nan

import click
import pytest

from hguard.rules.text import BadFile
from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.cli.shared import setting_flags
from hguard.supervisor.settings.options import (
    FOR_ONE_SESSION,
    SETTINGS,
    Options,
    Setting,
    check_options,
    layered,
    remember,
    remembered,
)

# Of each kind: as typed after a flag, as written in config.toml, and what both mean.
SAMPLES = {
    "text": ("word", '"word"', "word"),
    "path": ("/data", '"/data"', "/data"),
    "count": ("7", "7", 7),
    "dollars": ("1.5", "1.5", 1.5),
    "duration": ("2m", '"2m"', 120),
    "size": ("2G", '"2G"', 2**31),
    "switch": (None, "true", True),
}
NUMBERS = ("count", "dollars", "duration", "size")


def each(wanted=lambda setting: True):
    return pytest.mark.parametrize("name", [name for name, setting in SETTINGS.items() if wanted(setting)])


def sample(name):
    setting = SETTINGS[name]
    choice = setting.choices and (setting.choices[-1], f'"{setting.choices[-1]}"', setting.choices[-1])
    typed, written, value = choice or SAMPLES[setting.kind]
    return typed, written, [value] if setting.is_list else value


def given(values):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items() if value}


def flag(name):
    return SETTINGS[name].flags[-1] if SETTINGS[name].flags else f"--{name.replace('_', '-')}"


def command():
    return click.command()(setting_flags()(lambda **flags: given(flags)))


def parsed(*words):
    return command().main([word for word in words if word], standalone_mode=False)


@each(lambda setting: setting.flags != ["--"])
def test_each_setting_has_a_flag_that_sets_it_alone_and_shows_its_help(name):
    typed, _, value = sample(name)
    assert parsed(flag(name), typed) == {name: value}
    assert {option.name: option.help for option in command().params}[name] == SETTINGS[name].help != ""


@each()
def test_a_setting_is_a_key_of_the_config_only_if_it_is_declared_so(name, config):
    _, written, value = sample(name)
    line = f"{name} = {written}\n".encode()
    if SETTINGS[name].in_config:
        assert given(config(line).options._asdict()) == {name: value}
    else:
        with pytest.raises(BadFile, match=f'unknown setting "{name}"'):
            config(line)


@each(lambda setting: setting.kind in NUMBERS or setting.choices)
def test_a_wrong_value_is_refused_by_flag_config_and_api_alike(name, config, tmp_path):
    with pytest.raises(click.BadParameter):
        parsed(f"{flag(name)}=-1")
    with pytest.raises(BadFile, match="line 1"):
        config(f"{name} = -1\n".encode())
    if not SETTINGS[name].is_list:
        with pytest.raises(UsageError, match=name):
            check_options(Options(**{name: -1}), tmp_path)


@each()
def test_a_resumed_task_keeps_each_setting_that_is_not_for_one_session(name, tmp_path):
    asked = {name: sample(name)[2]}
    remember(tmp_path / "request.json", "the text", Options(**asked))
    text, options = remembered(tmp_path / "request.json")
    assert (text, given(options._asdict())) == ("the text", {} if name in FOR_ONE_SESSION else asked)


def test_a_new_declaration_is_all_that_a_new_flag_needs(monkeypatch):
    monkeypatch.setitem(SETTINGS, "max_widgets", Setting("count", "At most so many.", most=5))
    assert parsed("--max-widgets", "5") == {"max_widgets": 5}
    with pytest.raises(click.BadParameter):
        parsed("--max-widgets", "6")


def test_flags_win_grants_add_up_and_another_agent_starts_clean():
    below = Options(agent="claude", model="large", lend=["a"], network="none")
    assert layered(below, Options(lend=["b"], network="host")) == Options(
        "claude", model="large", lend=["a", "b"], network="host", env=[], allow_hosts=[], forward_ports=[]
    )
    assert layered(below, Options(command=["x"]))[:3] == (None, ["x"], None)


@pytest.mark.parametrize("wrong", [{"network": "None"}, {"stall_after": "20m"}, {"deadline": -1}, {"max_cost": nan}])
def test_options_that_no_flag_has_checked_are_refused_by_name(wrong, tmp_path):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        check_options(Options(**wrong), tmp_path)
