"""The version ranges of npm and Poetry, as Python's specifiers."""

import re

_BOUND = r"(\^|~=|~>?|[<>!=]=|[<>=])? *v?([0-9]{1,18}(?:\.[0-9]{1,18}){0,3})((?:\.[xX*])*)"


def specifiers(text: str, *, is_npm: bool) -> list[str] | None:
    """One for each alternative. None for what is no plain range, such as a tag, a URL or a prerelease."""
    found = []
    for alternative in re.split(r"\|\|?", text[:500]):
        alternative = re.sub(r"^(\S+) - (\S+)$", r">=\1 <=\2", alternative.strip())
        if re.sub(_BOUND, "", alternative).strip(" ,") not in ("", "*", "x"):
            return None
        found.append(
            ",".join(
                _bound(sign, version, is_npm or bool(rest)) for sign, version, rest in re.findall(_BOUND, alternative)
            )
        )
    return found


def allows(text: str, version: str) -> bool | None:
    """Whether npm's range holds the version. None if that cannot be told."""
    from packaging.specifiers import SpecifierSet

    alternatives = specifiers(text, is_npm=True)
    if alternatives is None or not re.fullmatch(r"[0-9]{1,18}(?:\.[0-9]{1,18}){2}", version):
        return None
    return any(SpecifierSet(one).contains(version) for one in alternatives)


def _bound(sign: str, version: str, is_open: bool) -> str:
    """With `is_open`, 1.2 stands for every 1.2.x."""
    numbers = [int(number) for number in version.split(".")]
    last = len(numbers) - 1

    def past(place: int) -> str:
        return ".".join(map(str, [*numbers[:place], numbers[place] + 1]))

    if sign == "^":
        return f">={version},<{past(next((place for place, number in enumerate(numbers) if number), last))}"
    if sign in ("~", "~>") or (sign == "~=" and not last):
        return f">={version},<{past(min(1, last))}"
    sign = "==" if sign in ("", "=") else sign
    if is_open and last < 2:
        whole = {"==": f"=={version}.*", "!=": f"!={version}.*", "<=": f"<{past(last)}", ">": f">={past(last)}"}
        return whole.get(sign, sign + version)
    return sign + version
