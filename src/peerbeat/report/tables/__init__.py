"""Every table in the book. Each takes the study and returns a great-tables table."""

from peerbeat.report.tables.audit import (
    file_hashes,
    influence,
    ladder,
    leavers,
    missing_values,
    placebo,
    record_comparison,
    rivals,
    settings,
    standard_errors,
    versions,
)
from peerbeat.report.tables.baseline import (
    attrition,
    confusion,
    definitions,
    descent_coefficients,
    descent_loss,
    logit_summary,
    measures,
    odds,
    percentiles,
    quintile_returns,
    smarket_coefficients,
    smarket_preview,
    smarket_results,
    training_coefficients,
)
from peerbeat.report.tables.updates import (
    headline_changes,
    largest_restatements,
    ranking,
    restatements,
    track_record,
)
