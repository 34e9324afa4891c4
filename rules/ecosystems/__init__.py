"""What hguard knows of each language. To add one, write its file and list it here."""

from . import go, java, javascript, others, php, python, ruby, rust

ECOSYSTEMS = tuple(module.ECOSYSTEM for module in (python, javascript, rust, go, java, ruby, php, others))
