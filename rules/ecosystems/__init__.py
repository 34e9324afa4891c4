"""What hguard knows of each language. To add one, write its file and list it here."""

from . import go, java, javascript, others, php, python, ruby, rust
from .base import Ecosystem

_FILES = (python, javascript, rust, go, java, ruby, php, others)
ECOSYSTEMS: tuple[Ecosystem, ...] = tuple(file.ECOSYSTEM for file in _FILES)
