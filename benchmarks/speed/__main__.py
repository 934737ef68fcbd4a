"""`make bench`, or `make bench ONLY="ingress startup"`. It exits with 1 if a figure misses its bound."""

import argparse
import asyncio
import importlib
import sys
import tempfile
from pathlib import Path

BENCHMARKS = ("startup", "ingress", "latency", "patch", "verdict", "scale", "workers", "week", "memory")


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(BENCHMARKS)}")
    names = parser.parse_args().only or BENCHMARKS
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    missed = False
    for name in names:
        benchmark = importlib.import_module(f"{__package__}.{name}")
        print(f"{name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="autodev-bench-") as folder:
            for figure in await benchmark.measure(Path(folder)):
                print(figure, flush=True)
                missed |= not figure.holds
    return missed


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
