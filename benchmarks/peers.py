"""Run the R packages that stratalik is compared with."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")


@functools.cache
def have_r():
    check = [RSCRIPT, "-e", "for (name in c('fixest', 'alpaca', 'survival', 'data.table')) loadNamespace(name)"]
    found = shutil.which(RSCRIPT) and subprocess.run(check, capture_output=True, check=False).returncode == 0
    if not found:
        print("R with fixest, alpaca, survival and data.table was not found, so they are left out. Set RSCRIPT.")
    return bool(found)


def run_in_r(peer, family, terms, frame, repeats=1):
    """The least time and the estimates."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "panel.csv"), index=False)
        command = [RSCRIPT, Path(__file__).with_name("peers.R"), peer, family, " + ".join(terms), path, str(repeats)]
        seconds, *pairs = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return float(seconds), {name: float(value) for name, _, value in (pair.partition("=") for pair in pairs)}
