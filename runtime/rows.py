"""Evaluate a model's generated functions of one row on arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from .compiled import CompiledModel
from .simd.lanes import LANES
from .simd.tables import allocate

Values = np.ndarray | float


class RowTable:
    """Columns of numbers, eight rows to a block."""

    def __init__(self, size: int, arguments: Sequence[Values], spare: int) -> None:
        self.size, self.array = size, allocate(-(-size // LANES), len(arguments) + spare)
        for column, values in enumerate(arguments):
            self[column] = values

    def __setitem__(self, column: int, values: Values) -> None:
        if isinstance(values, np.ndarray) and values.size > 1:
            values = np.concatenate([values, values[-1:].repeat(-self.size % LANES)]).reshape(-1, LANES)
        self.array[:, column] = values

    def __getitem__(self, column: int) -> np.ndarray:
        return self.array[:, column].flatten()[: self.size]


def second(outputs: Mapping[str, np.ndarray], a: int, b: int) -> np.ndarray:
    """The second derivative in two channels, in either order, from what ``evaluate`` gave."""
    return outputs[f"d{min(a, b)},{max(a, b)}"]


def log_likelihood(
    model: CompiledModel, columns: Mapping[str, np.ndarray], channels: Sequence[Values], y: Values
) -> dict[str, np.ndarray]:
    """Each row's log-density with its derivatives, and that of any statistic beside the response."""
    found = evaluate(model, "log_density", columns, channels, y)
    if statistic := model.statistic:
        a, own = statistic.channel, {name: columns[name] for name in statistic.law.columns}
        more = evaluate(statistic.law, "log_density", own, [channels[a]], columns[statistic.column])
        for key, source in (("value", "value"), (f"d{a}", "d0"), (f"d{a},{a}", "d0,0")):
            found[key] += more[source]
    return found


def evaluate(
    model: CompiledModel,
    name: str,
    columns: Mapping[str, np.ndarray],
    channels: Sequence[Values],
    y: Values = 0.0,
    plug_in: Sequence[Values] | None = None,
) -> dict[str, np.ndarray]:
    """The outputs of a function in ``model.functions``, such as "log_density" or "mean", in every row.

    ``columns`` are as in ``Sample.columns``. The channels are the predictor, any further effects and the parameters,
    on their working scales. Derivatives are named by the channels' numbers, as "d0" and "d0,1".
    """
    function, arguments = model.functions[name], [*columns.values(), *channels, *(plug_in or channels), y]
    table = RowTable(max(map(np.size, arguments)), [arguments[n] for n in function.inputs], len(function.outputs))
    function.run(table.array)
    return {output: table[n] for n, output in enumerate(function.outputs, len(function.inputs))}
