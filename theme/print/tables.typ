// The style of every table. filters/typst.lua writes the calls.

#let cell-inset = (x: 0.42em, y: 0.34em)
#let max-word-length = 24

// Names from the data can be any length, so a very long word may break anywhere.
#let insert-breaks(string) = string.replace(
  regex("\\S{" + str(max-word-length) + ",}"),
  match => match.text.clusters().join(sym.zws),
)

// Returns a column's minimum width, the width of its unwrapped values, and its maximum width.
// Only labels and left-aligned text may wrap.
#let measure-column(labels, values) = {
  let get-max-width(items) = calc.max(0pt, ..items.dedup().map(item => measure(item).width)) + 2 * cell-inset.x.to-absolute() + 0.1pt
  let split-words(cell) = insert-breaks(cell.text).split(regex("[ \u{200b}]"))
  let split-value(cell) = if cell.align == left or cell.text.len() > 30 { split-words(cell) } else { cell.text }
  (
    minimum: get-max-width(labels.map(split-words).flatten().map(strong) + values.map(split-value).flatten()),
    values: get-max-width(labels.map(split-words).flatten().map(strong) + values.map(cell => cell.text)),
    maximum: get-max-width(labels.map(cell => strong(cell.text)) + values.map(cell => cell.text)),
  )
}

// The `available` width goes first to the values, then to the labels, and the remainder pads the columns.
#let allocate-widths(ranges, available) = {
  let widths = ranges.map(_ => 0pt)
  for stage in ("minimum", "values", "maximum") {
    let shortfalls = ranges.zip(widths).map(((limits, width)) => limits.at(stage) - width)
    let share = calc.min(1, (available - widths.sum()) / calc.max(shortfalls.sum(), 0.1pt))
    widths = widths.zip(shortfalls).map(((width, shortfall)) => width + share * shortfall)
  }
  widths.map(width => width + calc.min((available - widths.sum()) / widths.len(), 32pt))
}

#let render-cell(cell, in-head) = {
  let body = insert-breaks(cell.text)
  let create-cell = table.cell.with(colspan: cell.colspan, rowspan: cell.rowspan)
  if cell.role == "spanner" {
    create-cell(align: center + bottom, inset: (bottom: 0pt, ..cell-inset), block(
      width: 100%,
      inset: (bottom: 3pt),
      stroke: (bottom: hairline),
      strong(body),
    ))
  } else if cell.role == "group" {
    create-cell(align: left, inset: (top: 6pt, ..cell-inset), text(blue, strong(body)))
  } else if in-head {
    create-cell(align: cell.align + bottom, strong(body))
  } else {
    create-cell(align: cell.align, stroke: (bottom: 0.3pt + luma(225)), body)
  }
}

#let data-table(column-count, title: "", head: (), body: (), notes: ()) = {
  set text(9pt, number-width: "tabular", hyphenate: false)
  set par(justify: false, leading: 0.45em)
  context {
    let get-column(rows, x) = rows.flatten().filter(cell => cell.x == x and cell.colspan == 1)
    let ranges = range(column-count).map(x => measure-column(get-column(head, x), get-column(body, x)))
    // A table that cannot fit takes smaller type.
    let factor = calc.min(1, text-width / ranges.map(limits => limits.minimum).sum())
    let widths = allocate-widths(ranges, text-width / factor).map(width => width * factor)
    set text(size: factor * 1em)
    keep-together(width: widths.sum(), {
      set block(spacing: 0pt)
      if title != "" { block(below: 5pt, strong(title)) }
      table(
        columns: widths,
        stroke: none,
        inset: cell-inset,
        table.hline(stroke: 0.7pt + text-color),
        ..if head.len() > 0 {
          (table.header(..head.flatten().map(cell => render-cell(cell, true))), table.hline(stroke: 0.4pt + text-color))
        },
        ..body.flatten().map(cell => render-cell(cell, false)),
        table.hline(stroke: 0.7pt + text-color),
      )
      for note in notes { block(above: 5pt, width: 100%, align(left, text(8pt, grey, insert-breaks(note)))) }
    })
  }
}
