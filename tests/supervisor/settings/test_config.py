import random
from contextlib import suppress

import pytest

from hguard.rules.text import BadFile
from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.settings.options import Options
from support.mutations import mutations

CONFIG = """agent = "mine"
network = "none"
lend = ["/data"]
forward_ports = [5432]
max_memory = "2G"
max_cost = 1.5
[agents.mine]
command = ["a", "{prompt}"]
[alerts.feishu]
url = "https://hooks.invalid/decoy"
"""


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-16"),
        CONFIG.replace("max_cost", "Max-Cost").encode("utf-8-sig"),
    ],
    ids=range(3),
)
def test_the_config_reads_the_same_however_it_was_saved(config, saved):
    expected = Options(
        agent="mine", network="none", lend=["/data"], forward_ports=[5432], max_memory=2**31, max_cost=1.5
    )
    assert config(saved).options == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_memory = 4", "line 2: .* not a size"),
        ("max_tokens = true", "line 2: max_tokens"),
        ("agent = mine", "line 2: this is not valid TOML"),
        ("x = " + "[" * 9000, "too deeply"),
        ('lend_key = "no"', "line 2: lend_key must be true or false"),
        ("[prices]\ngpt-5.5 = { input = 1, output = 2 }", "A name with a dot needs its quotes"),
        ('[prices]\nmine = { input = "$1", output = 2 }', 'the price of "mine"'),
        ("[prices]\nmine = { input = 1, output = nan }", 'the price of "mine"'),
    ],
    ids=range(8),
)
def test_a_bad_config_names_the_cause(config, line, message):
    with pytest.raises(BadFile, match=message):
        config(f"# mine\n{line}\n".encode())


def test_a_mutated_config_gives_options_or_a_message(config):
    accepted = 0
    for data in mutations(CONFIG.encode(), random.Random(2), 1000):
        with suppress(BadFile, UsageError):
            options = config(data).options
            accepted += 1
            assert options.network in (None, "none") and isinstance(options.agent, str | None), data
            assert all(type(port) is int and 0 < port < 65536 for port in options.forward_ports), data
            assert all(path.startswith("/") and "\0" not in path for path in options.lend), data
            assert all(limit is None or limit > 0 for limit in (options.max_memory, options.max_cost)), data
    assert 20 < accepted < 1000
