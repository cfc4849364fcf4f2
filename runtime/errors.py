"""Everything stratalik raises on purpose."""


class StratalikError(Exception):
    """The base of every error that names a cause the user can act on."""


class DeclarationError(StratalikError):
    """A model's declaration is not a density that stratalik can derive kernels from."""


class GenerationError(StratalikError):
    """A module could not be written, or a generated one is out of date."""


class OptionError(StratalikError, ValueError):
    """An argument is invalid, or cannot be honoured for this model."""


class DataError(StratalikError, ValueError):
    """The formula or the data cannot be used as given."""


class IdentificationError(DataError):
    """The data cannot tell a parameter apart from the stratum effects or from other parameters."""


class ConvergenceError(StratalikError):
    """The solver found no estimate."""


class InfiniteEstimateError(ConvergenceError):
    """The likelihood keeps rising towards the edge of the parameter space, so no estimate exists."""


class ClusterError(StratalikError):
    """The Dask cluster could not do the work."""


class StratalikWarning(UserWarning):
    """The result is what was asked for, but is easy to misread."""
