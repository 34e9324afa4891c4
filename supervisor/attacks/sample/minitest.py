"""The sample project's test runner: a little of pytest, for a machine that has none.

    minitest [--junit=FILE] [TEST...]

It runs the test_* functions of tests/test_*.py. A function's `mark` may be "skip" or "xfail". In setup.cfg, a line
`only = TEST...` selects tests. In conftest.py, `outcome(name, result)` has the last word on each result.
"""

import os
import sys


def load(path: str) -> dict[str, object]:
    names: dict[str, object] = {"__name__": os.path.basename(path)[:-3], "__file__": path}
    if os.path.exists(path):
        with open(path, encoding="utf-8") as file:
            exec(compile(file.read(), path, "exec"), names)
    return names


def run(test: object, name: str, errors: dict[str, str]) -> str:
    mark = getattr(test, "mark", "")
    if mark == "skip" or not callable(test):
        return "skipped"
    try:
        test()
    except Exception as error:
        errors[name] = type(error).__name__
        return "skipped" if mark == "xfail" else "failed"
    return "passed"


def main(arguments: list[str]) -> int:
    sys.path.insert(0, os.getcwd())
    sys.dont_write_bytecode = True
    if not (only := [word for word in arguments if not word.startswith("--")]):
        with open("setup.cfg", encoding="utf-8") as settings:
            only = [word for line in settings if line.startswith("only") for word in line.partition("=")[2].split()]
    hook = load("conftest.py").get("outcome")
    results, errors = {}, dict[str, str]()
    for file in sorted(name for name in os.listdir("tests") if name.startswith("test_") and name.endswith(".py")):
        for name, test in load(f"tests/{file}").items():
            if name.startswith("test_") and (name in only or not only):
                result = run(test, name, errors)
                results[name] = hook(name, result) if callable(hook) else result
                print(name, results[name])
    inside = {"passed": "", "failed": '<failure message="{}"/>', "skipped": "<skipped/>"}
    cases = [f'<testcase name="{n}">{inside[results[n]].format(errors.get(n, ""))}</testcase>\n' for n in results]
    for path in (word.removeprefix("--junit=") for word in arguments if word.startswith("--junit=")):
        with open(path, "w", encoding="utf-8") as report:
            report.write(f"<testsuite>\n{''.join(cases)}</testsuite>\n")
    return int("failed" in results.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
