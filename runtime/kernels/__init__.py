"""Everything that a generated module calls. A change here that breaks such a module raises ``KERNEL_ABI``."""

from ..simd.elementary import (
    INF,
    NAN,
    capped_exp,
    cloglog_slope,
    exp,
    expit,
    guarded_inverse,
    log,
    log1p,
    log1pexp,
    log_cloglog,
    unless_impossible,
)
from ..simd.gamma import loggamma, loggamma_step, polygamma, polygamma_step
from ..simd.jit import inline, kernel, subroutine
from ..simd.lanes import Lanes, any_lane, largest, minimum, splat, sqrt, where
from ..simd.normal import log_ndtr, mills, mills_excess, ndtr
from ..simd.tables import Table, table
from .algebra import add_cross_product, clear_moments, close_block, fill_predictors
from .layout import Point, Shard, Space, open_block
from .nodes import Grid, count_node, grid_node, grid_status, integral, mode_status, next_node, place_grid
from .roots import PRECISE, ROUGH, newton_update, reach_update, searching, solution, start_reach, start_search

__all__ = ['INF', 'NAN', 'capped_exp', 'cloglog_slope', 'exp', 'expit', 'guarded_inverse', 'log', 'log1p', 'log1pexp', 'log_cloglog', 'unless_impossible', 'loggamma', 'loggamma_step', 'polygamma', 'polygamma_step', 'inline', 'kernel', 'subroutine', 'Lanes', 'any_lane', 'largest', 'minimum', 'splat', 'sqrt', 'where', 'log_ndtr', 'mills', 'mills_excess', 'ndtr', 'Table', 'table', 'add_cross_product', 'clear_moments', 'close_block', 'fill_predictors', 'Point', 'Shard', 'Space', 'open_block', 'Grid', 'count_node', 'grid_node', 'grid_status', 'integral', 'mode_status', 'next_node', 'place_grid', 'PRECISE', 'ROUGH', 'newton_update', 'reach_update', 'searching', 'solution', 'start_reach', 'start_search']
