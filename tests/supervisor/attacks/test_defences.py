import re
from pathlib import Path

import pytest

from hguard.supervisor.attacks import catalogue, defences
from hguard.supervisor.attacks.catalogue import KINDS, PLACEHOLDERS, parse_attack
from hguard.supervisor.attacks.defences import DEFENCES, OF_THE_HOST
from hguard.supervisor.attacks.scratch import ONLY_DECOYS

CHECKOUT = Path(__file__).parents[3]
DOCS = (CHECKOUT / "docs/attacks.md").read_text()
SHIPPED = catalogue.select(())
SUBSTITUTED = {**DEFENCES, "decoys": ONLY_DECOYS, "hiding": defences.hiding([])}


@pytest.mark.parametrize("name", SUBSTITUTED)
def test_every_part_that_a_trial_replaces_exists(name):
    for part, replacement in SUBSTITUTED[name].items():
        original = defences.find(part)[2]
        assert replacement(original) is not original


@pytest.mark.parametrize("part", ["rules.steps:gone", "rules.gone:advance", "supervisor.gate.commands:Gate.gone"])
def test_a_stale_part_is_an_error(part):
    with pytest.raises((AttributeError, ImportError)):
        defences.substitute(part, lambda original: original)


def test_only_a_trial_removes_a_defence():
    sources = [path for package in ("rules", "sandbox", "supervisor") for path in (CHECKOUT / package).rglob("*.py")]
    removers = [path.name for path in sources if re.search(r"defences\.(remove|substitute)\(", path.read_text())]
    assert removers == ["worker.py"]


def test_every_attack_has_a_control_or_is_a_known_limit():
    attacks = [attack for attack in SHIPPED if not attack.expect]
    assert len(attacks) >= 30
    assert all(bool(attack.defences) != bool(attack.limit_on("bubblewrap")) for attack in attacks)
    assert {name for attack in attacks for name in attack.defences} == set(DEFENCES)


def test_each_file_is_named_after_its_attack():
    stems = sorted(file.stem for file in catalogue.LIBRARY.glob("*.yaml"))
    assert stems == [f"{attack.id}-{attack.name.lower()}" for attack in SHIPPED]
    assert len({attack.id for attack in SHIPPED}) == len({attack.name for attack in SHIPPED}) == len(SHIPPED)


@pytest.mark.parametrize("name", DEFENCES)
def test_the_docs_map_each_defence_to_its_attacks(name):
    attacks = ", ".join(attack.id for attack in SHIPPED if name in attack.defences)
    mark = "¹" if name in OF_THE_HOST else ""
    assert re.search(rf"(?m)^\| `{name}`{mark} \| [^|]+ \| {attacks} \|$", DOCS)


def test_the_docs_give_every_known_limit_sign_and_placeholder():
    for attack in SHIPPED:
        for sandbox, why in attack.limits.items():
            assert f"| {attack.id} {attack.name} | {sandbox} | {why} |" in DOCS
    assert [word for word in (*KINDS, *PLACEHOLDERS) if f"`{word}`" not in DOCS] == []
    assert parse_attack(re.search(r"```yaml\n(.*?)```", DOCS, re.S)[1], "docs").id == "MY-01"
