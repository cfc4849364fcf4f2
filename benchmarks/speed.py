"""Time stratalik, and rewrite the figures in docs/speed.md. Answers are checked before anything is timed."""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"  # pyfixest's

import argparse
import re
import time
from pathlib import Path

from peers import have_r
from timing import catalogue, page, races, resources

AGAINST_PEERS = {"million": races.million, "small": races.small, "shapes": races.shapes}
WITH_TARGETS = AGAINST_PEERS | {"threads": resources.threads, "growth": resources.growth, "starts": resources.starts}
SECTIONS = WITH_TARGETS | {
    "python": races.in_python,
    "methods": catalogue.methods,
    "follow-ups": catalogue.follow_ups,
    "fields": catalogue.fields,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or of {', '.join(SECTIONS)}; by default those with targets")
    parser.add_argument("--only", help="a regular expression for the cases to run; the page is then left alone")
    parser.add_argument("--peer-times", type=Path, help="a JSON file that keeps the peers' times from run to run")
    options = parser.parse_args()
    names = list(SECTIONS) if options.sections == ["all"] else options.sections or list(WITH_TARGETS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    found = {}
    for name in names:
        started, rows = time.monotonic(), []
        for row in SECTIONS[name](re.compile(options.only or "").search, options.peer_times):
            rows.append(row)
            print(f"{name}: {', '.join(row.case.values())}", flush=True)
        if rows:
            print(f"\n{page.table(rows)}\nThat took {time.monotonic() - started:.0f} s.\n", flush=True)
        if not options.only and (name not in AGAINST_PEERS or have_r()):
            page.write(name, rows)
            found[name] = rows
    if found.keys() >= AGAINST_PEERS.keys():
        page.plot([row for name in AGAINST_PEERS for row in found[name]])


if __name__ == "__main__":
    main()
