"""How fast a terminal stream is masked: 100 MB of each kind of output, with ten known secrets."""

import random
import time

from hguard.supervisor.base.masking import Masker

TOTAL = 100_000_000
READ = 65536
OUTPUTS = {
    "build log": b"\x1b[32mPASSED\x1b[0m test_tasks.py::test_high_load 3f786850e387550fdab836ed7e6dc881de23001b\r\n",
    "a URL on every line": b"Downloading https://example.org:443/packages/source/thing-1.2.3.tar.gz (120 kB)\r\n",
    "a key on every line": b"export OPENAI_API_KEY=sk-" + b"a1B2" * 12 + b" # and some more words on the line\r\n",
    "only starts of keys": b"sk-eyJ-",
    "only starts of URLs": b"://a:",
}


def main() -> None:
    chance = random.Random(0)
    secrets = [chance.randbytes(20).hex() for _ in range(10)]
    for name, unit in OUTPUTS.items():
        masker, chunk = Masker(secrets).stream(), unit * (READ // len(unit))
        started = time.process_time()
        for _ in range(TOTAL // len(chunk)):
            masker.feed(chunk)
        print(f"{name:22} {time.process_time() - started:5.1f} s of CPU")


if __name__ == "__main__":
    main()
