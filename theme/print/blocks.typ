// The blocks that a chapter can mark. filters/print.lua writes the calls.

#let panel = block.with(width: 100%, breakable: false, spacing: 14pt)
#let add-title(title, body) = block(below: 7pt, sticky: true, format-label(title)) + body

#let verdict(body) = panel(fill: blue.lighten(93%), stroke: (left: 2.5pt + blue), inset: 10pt, body)
#let caution(body) = panel(stroke: (left: 2pt + orange), inset: (left: 10pt, y: 3pt), body)
#let investor(title, body) = panel(stroke: (left: 2pt + blue), inset: (left: 10pt, y: 3pt), add-title(title, body))
#let takeaways(title, body) = panel(fill: luma(245), inset: (x: 10pt, y: 8pt), add-title(title, body))
#let ways-in(body) = panel(stroke: (top: hairline), inset: (top: 9pt), body)
#let lead-in(body) = block(sticky: true, width: 100%, body)

// A tall block that could not break would leave a large gap at the foot of the previous page.
#let breakable-panel(body, ..options) = context {
  panel(breakable: measure(body, width: text-width).height > 5cm, ..options, body)
}
#let questions(title, body) = breakable-panel(add-title(title, body))
#let challenge(body) = breakable-panel(stroke: 0.6pt + blue, inset: 7pt, spacing: 11pt, body)
#let hint(body) = block(spacing: 9pt, width: 100%, {
  set text(9pt)
  set par(justify: false, spacing: 6pt, leading: 0.5em)
  set list(spacing: 0.6em)
  set enum(spacing: 0.6em)
  grid(columns: (auto, 1fr), gutter: 0.6em, text(blue, strong[Hint]), body)
})

#let workshop(body) = {
  set text(9.5pt)
  set par(spacing: 7pt)
  block(width: 100%, spacing: 11pt, body)
}

#let glossary-entry(term, meaning, sticky: false) = block(breakable: false, sticky: sticky, spacing: 6pt, {
  set text(9pt)
  par(justify: false, leading: 0.5em, hanging-indent: 1.2em, strong(term) + h(0.6em) + meaning)
})

// An answer prints nothing in place. `render-answers` collects them, so that a teacher can leave them out.
#let answer(body) = [#metadata(body) <answer>]

#let render-answers() = context if query(<answer>).len() > 0 {
  pagebreak(weak: true)
  heading(numbering: none)[Answers to the questions]
  set text(9pt)
  context {
    let get-chapter(match) = query(chapters.before(match.location())).last()
    let answers = query(<answer>).map(match => (chapter: get-chapter(match), body: match.value))
    for chapter in query(chapters) {
      let chapter-answers = answers.filter(it => it.chapter.location() == chapter.location())
      if chapter-answers.len() > 0 {
        let title = link(chapter.location(), strong[#get-heading-number(chapter) #h(0.4em) #chapter.body])
        panel(spacing: 10pt, block(below: 6pt, title) + enum(..chapter-answers.map(it => it.body)))
      }
    }
  }
}
