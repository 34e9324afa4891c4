"""JavaScript's packages, with npm, pnpm and Yarn."""

import re

from ..base import Files, Setup


def _tool(files: Files) -> str:
    return "pnpm" if files.exists("pnpm-lock.yaml") else "yarn" if files.exists("yarn.lock") else "npm"


def install(setup: Setup) -> list[str]:
    package = "" if setup.checkout.is_link("package.json") else setup.checkout.text("package.json")
    is_installed = setup.root.exists("node_modules") and not setup.needs.node
    if is_installed or not re.search('ependencies"|"workspaces"', package):
        return []
    commands = {
        "pnpm": "pnpm install --no-frozen-lockfile",
        "yarn": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
        "npm": "npm install --no-audit --no-fund --prefer-offline",
    }
    return [commands[_tool(setup.checkout)]]
