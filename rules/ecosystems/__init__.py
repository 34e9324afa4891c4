"""What hguard knows of each language. To add one, fill in an `Ecosystem` in a file of its own, and list that here."""

from . import go, java, javascript, others, php, python, ruby, rust
from .ecosystem import Ecosystem, Signs

_FILES = (python, javascript, rust, go, java, ruby, php, others)
ECOSYSTEMS: tuple[Ecosystem, ...] = tuple(file.ECOSYSTEM for file in _FILES)
SIGNS = Signs(*("|".join(filter(None, each)) for each in zip(*(one.signs for one in ECOSYSTEMS), strict=True)))
SOURCE_SUFFIXES = tuple(suffix for one in ECOSYSTEMS for suffix in one.suffixes)
RECIPES = {file: recipes for one in ECOSYSTEMS for file, recipes in one.recipes.items()}
