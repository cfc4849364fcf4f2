"""What sets the level of each predictor after the main one."""

from .density import Channel, Density


def levels(density: Density) -> dict[str, str]:
    """For each: its own "effect", an "intercept", or "scale" where the main coefficients would absorb an intercept."""
    return {
        channel.declared.name: "effect" if channel in density.effects else _level(density, channel)
        for channel in density.further
    }


def _level(density: Density, channel: Channel) -> str:
    ell = density.log_density
    only_rescales = density.probes.is_constant(ell.diff(channel.symbol) / (density.eta * ell.diff(density.eta)))
    return "scale" if only_rescales else "intercept"
