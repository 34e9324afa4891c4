"""What hguard knows of each language. To add one, write its file and list it here."""

from . import go, javascript, others, python, rust

ECOSYSTEMS = (python.ECOSYSTEM, javascript.ECOSYSTEM, rust.ECOSYSTEM, go.ECOSYSTEM, others.ECOSYSTEM)
