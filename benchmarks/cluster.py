"""Fit a panel from Parquet on a local cluster, and measure the time, the memory and what travels.

Every stratum has 8 rows and 5 covariates, and lies in two files. The files are written by the workers, to a temporary
folder that needs 50 bytes a row. The workers need about 200 bytes a row in all.
"""

import argparse
import importlib
import os
import resource
import signal
import tempfile
import time

import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from scipy.special import expit, ndtr

from stratalik.runtime.cluster import pieces

BETA = np.array([0.5, -0.4, 0.3, -0.2, 0.1])
FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 | id"
STRATA_A_FILE = 250_000
LINKS = {"logit": expit, "probit": ndtr}


def write(first, strata, model, folder):
    rng = np.random.default_rng(first)
    effects = rng.normal(size=strata).repeat(4)
    for half in (0, 1):
        x = rng.normal(size=(5, effects.size)) + 0.5 * effects
        y = rng.random(effects.size) < LINKS[model](effects + BETA @ x)
        columns = {"id": first + np.arange(strata).repeat(4), "y": y} | {f"x{j + 1}": x[j] for j in range(5)}
        pd.DataFrame(columns).to_parquet(f"{folder}/{half}-{first:010}.parquet")


def cpu_seconds():
    """Of this process, which has the scheduler too, and of the workers."""
    here = psutil.Process()
    return np.array([sum(here.cpu_times()[:2]), sum(sum(child.cpu_times()[:2]) for child in here.children())])


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


class Watch:
    """Counts the bytes of each round of tasks, and can kill a worker at one pass."""

    def __init__(self, client, kill_at):
        self.rounds, self.client, self.kill_at = [], client, kill_at
        self.pack, self.gather = pieces.pack, pieces.Workers.gather
        pieces.pack, pieces.Workers.gather = self.packed, lambda *arguments: self.gathered(*arguments)

    def packed(self, work):
        message, needs = self.pack(work)
        count = max(len(getattr(need, "futures", ())) for need in needs)
        wire = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        self.rounds.append({"is_pass": b"_sweep" in message, "out": count * len(message), "back": 0, "wire": wire})
        self.rounds[-1] |= {"pieces": count, "cpu": cpu_seconds().sum()}
        if self.rounds[-1]["is_pass"] and sum(row["is_pass"] for row in self.rounds) == self.kill_at:
            os.kill(min(self.client.run(os.getpid).values()), signal.SIGKILL)
        return message, needs

    def gathered(self, workers, futures):
        found = self.gather(workers, futures)
        if self.rounds:
            self.rounds[-1]["back"] += sum(len(reply) for reply in found if isinstance(reply, bytes))
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=50e6)
    parser.add_argument("--model", choices=LINKS, default="logit")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--kill-at", type=int, help="Kill a worker at this pass.")
    parser.add_argument("--compare", action="store_true", help="Fit in this process too, afterwards.")
    given = parser.parse_args()
    module, strata = importlib.import_module(f"stratalik.generated.{given.model}"), int(given.rows) // 8
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=given.workers, threads_per_worker=1, memory_limit=0, **loopback) as cluster,
        Client(cluster) as client,
    ):
        with tempfile.TemporaryDirectory() as small:  # so that nothing is compiled or imported while it is timed
            write(0, 5_000, given.model, small)
            module.fit(FORMULA, small, client=client)
        firsts = range(0, strata, STRATA_A_FILE)
        sizes = [min(STRATA_A_FILE, strata - first) for first in firsts]
        client.gather(client.map(write, firsts, sizes, model=given.model, folder=folder))

        watch, before, cpu, start = Watch(client, given.kill_at), peak_megabytes(), cpu_seconds(), time.perf_counter()
        fit = module.fit(FORMULA, folder, client=client)
        elapsed, spent, rounds = time.perf_counter() - start, cpu_seconds() - cpu, pd.DataFrame(watch.rounds)
        first, *_, last = passes = np.flatnonzero(rounds.is_pass)
        solving, count = rounds[first : last + 1], rounds.pieces.max()
        growth = rounds[["cpu", "wire"]].diff()[first + 1 : last + 2].sum()
        print(fit.summary())
        print(f"\nErrors in standard errors: {((fit.params - BETA) / fit.bse).round(1).tolist()}")
        print(f"{8 * strata:,} rows in {count} pieces; {len(passes)} passes in {len(rounds)} rounds of tasks")
        print(f"Elapsed {elapsed:.0f} s; CPU {spent[0]:.0f} s in the client and scheduler, {spent[1]:.0f} s in workers")
        print(f"CPU before the first pass {rounds.cpu[first] - cpu.sum():.0f} s, and in solving {growth.cpu:.0f} s")
        print(f"Peak memory of the client and scheduler: {before:.0f} MB before, {peak_megabytes():.0f} MB after")
        print(f"Peak memory of the workers: {sum(client.run(peak_megabytes).values()):,.0f} MB")
        out, back, wire = np.array([solving.out.sum(), solving.back.sum(), growth.wire]) / len(passes) / count
        print(
            f"Bytes an iteration for each piece: {out:,.0f} out, {back:,.0f} back, {wire:,.0f} with all of Dask's own"
        )
        if given.compare:
            here = module.fit(FORMULA, pd.read_parquet(folder))
            gaps = np.abs([fit.params / here.params - 1, fit.bse / here.bse - 1]).max(axis=1)
            print(f"Relative gap from one process: {gaps[0]:.0e} in estimates, {gaps[1]:.0e} in standard errors")


if __name__ == "__main__":
    main()
