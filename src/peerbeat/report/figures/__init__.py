"""Every figure in the book. Each takes the study and returns a matplotlib figure."""

from peerbeat.report.figures.audit import (
    attribution,
    calibration,
    coverage,
    ladder,
    placebo,
    specifications,
    walk_forward,
    yearly_spreads,
)
from peerbeat.report.figures.baseline import (
    distributions,
    fitted_probability,
    loss_curve,
    quintiles,
    roc,
    sigmoid,
    smarket_correlations,
    smarket_volume,
    thresholds,
    toy_descent,
)
from peerbeat.report.figures.record import record_published, record_sums, record_windows
