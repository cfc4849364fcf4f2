"""Run the R packages that stratalik is compared with."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")


@functools.cache
def have_r():
    check = [RSCRIPT, "-e", "for (name in c('fixest', 'alpaca', 'survival', 'data.table')) loadNamespace(name)"]
    found = shutil.which(RSCRIPT) and subprocess.run(check, capture_output=True, check=False).returncode == 0
    if not found:
        print("R with fixest, alpaca, survival and data.table was not found, so they are left out. Set RSCRIPT.")
    return bool(found)


@functools.cache
def _server():
    command = [RSCRIPT, Path(__file__).with_name("peers.R")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_in_r(peer, family, terms, frame, patience=0.0):
    """The least CPU time of the runs that fit in ``patience`` seconds, and the estimates."""
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path := Path(folder, "panel.csv"))
        print(peer, family, " + ".join(terms), path, patience, sep="\t", file=_server().stdin, flush=True)
        seconds, *pairs = _server().stdout.readline().split()
    if seconds == "failed":
        raise subprocess.CalledProcessError(1, peer)
    return float(seconds), {name: float(value) for name, _, value in (pair.partition("=") for pair in pairs)}
