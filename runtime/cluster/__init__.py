"""Work on a Dask cluster. This is imported only when there is a ``client``."""
