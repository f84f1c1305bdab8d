// The behavior of the threshold slider and the calculator. peerbeat/report/explorables.py writes their markup and data.

const formatFixed = (value, digits) => value.toFixed(digits).replace(/^-(?=[0.]+$)/, "").replace("-", "−");
const formatNumber = (value, precision = 12) => String(Number(value.toPrecision(precision))).replace(/^-/, "−");
const formatPercent = (part, total) => (total ? `${formatFixed((100 * part) / total, 1)}%` : "undefined");
const computeSigmoid = (z) => 1 / (1 + Math.exp(-z));

// Reads a number as the book prints it or a person types it: "−0.2", "10%", "0,1", "1,234.5" or "1e-3".
// Returns NaN for other text, and for "1,234", which is a thousand times larger in one convention than in the other.
function parseNumber(text) {
  let numeral = text.normalize("NFKC").trim().replace(/[−‐-—]/g, "-").replace(/^([+-])\s+/, "$1");
  const exponent = numeral.endsWith("%") ? -2 : 0;
  numeral = numeral.replace(/\s*%$/, "");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(numeral)) return NaN;
  const hasThousandsSeparators = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(numeral);
  numeral = hasThousandsSeparators ? numeral.replaceAll(",", "") : numeral.replace(",", ".");
  const match = numeral.match(/^([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d+))?$/i);
  const value = match ? Number(`${match[1]}e${Number(match[2] ?? 0) + exponent}`) : NaN;
  return Number.isFinite(value) ? value : NaN;
}

function setOutputs(container, texts) {
  for (const [name, text] of Object.entries(texts)) container.querySelector(`[data-show="${name}"]`).textContent = text;
}

// Draws a curve on axes whose y runs from 0 to 1, and returns a function that moves a dot to a point.
function drawChart(svg, { xTicks, xTitle, yTitle, curve, chance, chanceLabelPoint }) {
  const [xMin, xMax] = [xTicks[0], xTicks.at(-1)];
  const scaleX = (x) => 48 + (200 * (x - xMin)) / (xMax - xMin);
  const scaleY = (y) => 208 - 200 * y;
  const drawLine = (className, points) =>
    `<polyline class="${className}" points="${points.map(([x, y]) => `${scaleX(x)},${scaleY(y)}`).join(" ")}"/>`;
  const drawText = (text, left, top, anchor) => `<text x="${left}" y="${top}" text-anchor="${anchor}">${text}</text>`;

  svg.innerHTML = [
    ...xTicks.map((x) => drawLine("rule", [[x, 0], [x, 1]]) + drawText(formatNumber(x), scaleX(x), 224, "middle")),
    ...[0, 0.5, 1].map((y) => drawLine("rule", [[xMin, y], [xMax, y]]) + drawText(y, 42, scaleY(y) + 4, "end")),
    drawText(xTitle, 148, 244, "middle"),
    `<g transform="rotate(-90)">${drawText(yTitle, -108, 13, "middle")}</g>`,
    drawLine("chance", chance),
    drawText("Chance", scaleX(chanceLabelPoint[0]), scaleY(chanceLabelPoint[1]), "start"),
    drawLine("curve", curve),
    '<circle r="5.5"/>',
  ].join("");

  const dot = svg.querySelector("circle");
  return (x, y) => {
    dot.setAttribute("cx", scaleX(Math.min(Math.max(x, xMin), xMax)));
    dot.setAttribute("cy", scaleY(y));
  };
}

// Each initializer returns the function that updates the outputs from the inputs.
function initializeThresholdSlider(container, rows) {
  const getRocPoint = ({ tn, fp, fn, tp }) => [fp / (fp + tn), tp / (tp + fn)];
  const moveDot = drawChart(container.querySelector("svg"), {
    xTicks: [0, 0.5, 1],
    xTitle: "1 − specificity",
    yTitle: "Sensitivity",
    curve: [[1, 1], ...rows.map(getRocPoint), [0, 0]],
    chance: [[0, 0], [1, 1]],
    chanceLabelPoint: [0.55, 0.42],
  });
  const input = container.querySelector("input");

  return () => {
    const row = rows[Math.round((input.value - input.min) / input.step)];
    const { tn, fp, fn, tp } = row;
    for (const name of ["tn", "fp", "fn", "tp"]) {
      const cell = container.querySelector(`[data-show="${name}"]`);
      cell.textContent = row[name].toLocaleString("en-US");
      cell.style.setProperty("--share", row[name] / (tn + fp + fn + tp));
    }
    setOutputs(container, {
      threshold: formatFixed(row.threshold, 3),
      accuracy: formatPercent(tp + tn, tn + fp + fn + tp),
      precision: formatPercent(tp, tp + fp),
      sensitivity: formatPercent(tp, tp + fn),
      specificity: formatPercent(tn, tn + fp),
    });
    moveDot(...getRocPoint(row));
  };
}

function initializeCalculator(container, { intercept, slopes, ranges, firms }) {
  const moveDot = drawChart(container.querySelector("svg"), {
    xTicks: [-4, -2, 0, 2, 4],
    xTitle: "Log-odds",
    yTitle: "Probability",
    curve: Array.from({ length: 81 }, (_, step) => [step / 10 - 4, computeSigmoid(step / 10 - 4)]),
    chance: [[-4, 0.5], [4, 0.5]],
    chanceLabelPoint: [2.2, 0.42],
  });
  const [fields, sliders, messages, buttons] = ['[type="text"]', '[type="range"]', ".message", "button"].map(
    (selector) => [...container.querySelectorAll(selector)],
  );

  function formatTerm(value, index) {
    // A signal may be in any unit, so a small slope keeps its significant digits.
    const magnitude = Math.abs(slopes[index]);
    const slope = magnitude < 0.01 ? formatNumber(magnitude, 2) : formatFixed(magnitude, 3);
    return `${slopes[index] < 0 ? "−" : "+"} ${slope} × ${value < 0 ? `(${formatNumber(value)})` : formatNumber(value)}`;
  }

  function getMessage(value, [minimum, maximum]) {
    if (Number.isNaN(value)) return "Enter a number such as −0.2, 10% or 1234.5.";
    if (value >= minimum && value <= maximum) return "";
    const range = `${formatNumber(minimum, 4)} to ${formatNumber(maximum, 4)}`;
    return `Outside the fitted range, ${range}: the result is an extrapolation.`;
  }

  function updateOutputs() {
    const values = fields.map((field) => parseNumber(field.value));
    values.forEach((value, index) => {
      fields[index].ariaInvalid = Number.isNaN(value);
      messages[index].textContent = getMessage(value, ranges[index]);
      if (!Number.isNaN(value)) sliders[index].value = value;
    });
    for (const button of buttons) {
      button.ariaPressed = firms[button.value].every((value, index) => formatNumber(value) === formatNumber(values[index]));
    }
    const z = values.reduce((sum, value, index) => sum + slopes[index] * value, intercept);
    container.classList.toggle("invalid", Number.isNaN(z));
    if (Number.isNaN(z)) return setOutputs(container, { equation: "", logodds: "–", odds: "–", probability: "–" });
    setOutputs(container, {
      equation: `Log-odds = ${formatFixed(intercept, 3)} ${values.map(formatTerm).join(" ")}`,
      logodds: Math.abs(z) < 1e6 ? formatFixed(z, 3) : formatNumber(z, 3),
      odds: z < 14 ? formatFixed(Math.exp(z), 3) : "over a million",
      probability: formatPercent(computeSigmoid(z), 1),
    });
    moveDot(z, computeSigmoid(z));
  }

  function selectFirm(firm) {
    firms[firm].forEach((value, index) => (fields[index].value = formatNumber(value)));
    updateOutputs();
  }

  sliders.forEach((slider, index) =>
    slider.addEventListener("input", () => (fields[index].value = formatNumber(slider.valueAsNumber))),
  );
  buttons.forEach((button) => button.addEventListener("click", () => selectFirm(button.value)));
  selectFirm("B");
  return updateOutputs;
}

for (const container of document.querySelectorAll(".explorable")) {
  const initialize = container.classList.contains("calculator") ? initializeCalculator : initializeThresholdSlider;
  const updateOutputs = initialize(container, JSON.parse(container.dataset.values));
  container.addEventListener("input", updateOutputs);
  updateOutputs();
  container.hidden = false;
}
