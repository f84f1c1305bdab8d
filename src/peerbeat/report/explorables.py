"""Markup and data of the website's two interactive figures. theme/web/explorables.js is their behavior."""

import html
import json
import math

from IPython.display import Markdown
lazy import pandas as pd

lazy from peerbeat.analysis.results import Study

_CONFUSION_MATRIX = """<table class="matrix">
<tr><td></td><th scope="col">Predicted loser</th><th scope="col">Predicted winner</th></tr>
<tr><th scope="row">Actual loser</th><td data-show="tn"></td><td data-show="fp"></td></tr>
<tr><th scope="row">Actual winner</th><td data-show="fn"></td><td data-show="tp"></td></tr>
</table>"""
# With autocomplete on, a browser restores an input after Back, and the outputs no longer match it.
_INPUT = '<input autocomplete="off"'


def threshold_slider(study: Study) -> Markdown:
    """A threshold slider, with the training sample's confusion matrix and point on the ROC curve."""
    sweep = study.baseline.sweep.reset_index(drop=True)
    thresholds = sweep["threshold"].round(6)
    start = int((thresholds - study.settings.threshold).abs().argmin())
    # The slider spans the course's range, and every threshold beyond it that changes a prediction.
    changes = sweep.index[(sweep["tp"] + sweep["fp"]).diff().fillna(0) != 0]
    indices = [start, *changes, *(changes - 1), *sweep.index[thresholds.between(0.4, 0.6)]]
    rows = sweep.loc[min(indices) : max(indices), ["threshold", "tn", "fp", "fn", "tp"]].round(6)
    body = f"""<p class="block-title">Try it: move the threshold on the training sample</p>
<div><label class="slider"><span>Threshold</span><b data-show="threshold" aria-hidden="true"></b>
{_INPUT} type="range" min="{thresholds[min(indices)]:g}" max="{thresholds[max(indices)]:g}"
step="{thresholds.diff().median():g}" value="{thresholds[start]:g}"></label>
{_CONFUSION_MATRIX}{_render_outputs("Accuracy", "Precision", "Sensitivity", "Specificity")}</div>"""
    alt = "ROC curve of the training sample, with a dot at the chosen threshold"
    note = "Firm-years in the training sample. A predicted winner has a probability above the threshold."
    return _render_explorable(study, "threshold-slider", body, alt, note, rows.to_dict("records"))


def calculator(study: Study) -> Markdown:
    """A calculator from a firm's signals to its log-odds, odds and probability."""
    baseline, signals = study.baseline, study.settings.signals
    names = [signal.name for signal in signals]
    firms, coefficients = baseline.example_firms[names], baseline.coefficients["coef"]
    buttons = "".join(f'<button type="button" value="{firm}">Firm {firm}</button>' for firm in firms.index)
    controls = "".join(
        _render_signal_control(signal.label, baseline.percentiles[signal.name], firms[signal.name])
        for signal in signals
    )
    body = f"""<p class="block-title">Try it: from signals to probability</p>
<div>{buttons}{controls}<p class="equation" data-show="equation"></p>
{_render_outputs("Log-odds", "Odds", "Probability")}</div>"""
    data = {
        "intercept": coefficients["intercept"],
        "slopes": list(coefficients[names]),
        "ranges": [list(baseline.percentiles[name].loc[[0, 1]]) for name in names],
        "firms": firms.T.to_dict("list"),
    }
    alt = "The sigmoid curve, with a dot at this firm's log-odds and probability"
    note = "The chance of beating the industry's median next year, by the model fitted to the whole sample."
    return _render_explorable(study, "calculator", body, alt, note, data)


def _render_signal_control(label: str, percentiles: pd.Series, examples: pd.Series) -> str:
    """A text field for any number, and a slider over the signal's typical values in 30 to 300 round steps."""
    values = [percentiles[0.01], percentiles[0.99], *examples]
    span = max(values) - min(values) or 1
    step = 10.0 ** math.floor(math.log10(span / 30))
    low, high = math.floor(min(values) / step) * step, math.ceil((min(values) + span) / step) * step
    name = html.escape(" ".join(label.split()))
    # A field of type "number" silently drops the characters that it rejects, such as "−" and ",".
    return f"""<div class="slider"><span>{name}</span>{_INPUT} type="text" aria-label="{name}">
{_INPUT} type="range" min="{low:.12g}" max="{high:.12g}" step="{step:g}" aria-label="{name}">
<p class="message" role="status"></p></div>"""


def _render_outputs(*labels: str) -> str:
    items = (f'<dt>{label}</dt><dd data-show="{label.lower().replace("-", "")}"></dd>' for label in labels)
    return f'<dl class="outputs" aria-live="polite" aria-atomic="true">{"".join(items)}</dl>'


def _render_explorable(study: Study, kind: str, body: str, alt: str, note: str, data: object) -> Markdown:
    """The element is hidden until the script has filled it in."""
    return Markdown(f"""```{{=html}}
<div class="explorable {kind}" data-values="{html.escape(json.dumps(data))}" hidden>
{body}
<svg viewBox="0 0 260 250" role="img" aria-label="{alt}"></svg>
<p class="note">{note}{" The data are simulated." if study.provenance.simulated else ""}</p>
</div>
```""")
