"""A real cluster on loopback, and the comparison of a fit on it with the same fit in this process."""

from contextlib import contextmanager

import dask
import pandas as pd
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

# An idle cluster would spend much of these tests' time on watching itself.
_IDLE = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.worker.memory.monitor-interval": "5s",
}


@contextmanager
def local_client(workers=2, **keywords):
    """The scheduler serves HTTP even with the dashboard off, so that is given a loopback port of its own."""
    with (
        dask.config.set(_IDLE),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **keywords,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same_fit(there, here):
    assert list(there.params.index) == list(here.params.index)
    assert_allclose([there.params, there.bse], [here.params, here.bse], rtol=1e-9, atol=1e-12)
    assert_allclose(there.llf, here.llf, rtol=1e-10)
    assert there.summary().as_text() == here.summary().as_text()


def assert_same_table(there, here, rtol=1e-8):
    check = pd.testing.assert_frame_equal if isinstance(here, pd.DataFrame) else pd.testing.assert_series_equal
    check(there, here, rtol=rtol, atol=1e-11, check_index_type=False)
