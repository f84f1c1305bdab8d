// Pages, headings, numbering and the contents.

#let chapters = heading.where(level: 1)
#let in-appendix = state("in-appendix", false)
#let is-part(it) = it.supplement == [Part] or it.body == [Appendices]
#let format-label(body, fill: blue) = text(8.5pt, fill, weight: "bold", tracking: 0.06em, upper(body))

// "3.2" in chapter 3, "A.2" in the first appendix, and "2" in the summary.
#let format-chapter-number(n) = {
  let chapter = counter(heading).get().first()
  if chapter == 0 { str(n) } else { numbering(if in-appendix.get() { "A.1" } else { "1.1" }, chapter, n) }
}

#let get-heading-number(it) = if it.numbering != none { numbering(it.numbering, ..counter(heading).at(it.location())) }

#let render-contents() = {
  pagebreak(weak: true)
  heading(numbering: none, outlined: false, bookmarked: true)[Contents]
  show link: set text(text-color)
  show outline.entry: it => {
    let render-entry(fill) = link(it.element.location(), grid(
      columns: (2.4em, 1fr, 1.6em),
      align: (left, left, right + bottom),
      it.prefix(), [#it.body() #box(width: 1fr, fill)], it.page(),
    ))
    if is-part(it.element) {
      // The second column opens with the second part.
      if query(chapters.before(it.element.location(), inclusive: false)).filter(is-part).len() == 1 { colbreak() }
      block(above: 2em, below: 0pt, format-label(it.body()))
    } else if it.level == 1 {
      block(above: 1.5em, below: 0pt, strong(render-entry(none)))
    } else {
      block(above: 0.75em, below: 0pt, render-entry(text(grey, repeat(gap: 0.3em)[.])))
    }
  }
  set par(justify: false)
  set text(10.5pt)
  columns(2, gutter: 2.5em, outline(title: none, depth: 2))
  pagebreak(weak: true)
}

// The summary's length depends on the data, so it takes the largest type that fits on its page.
#let summary(body) = {
  context {
    let available = page.height - page.margin.bottom - here().position().y - 12pt
    let is-fitting(size) = measure(text(size, body), width: text-width).height <= available
    let sizes = (10.5pt, 10pt, 9.5pt, 9pt, 8.5pt).filter(is-fitting)
    text(sizes.at(0, default: 10pt), body)
  }
  render-contents()
}

// Quarto's book filter calls the next three by name.
#let equation-numbering(n) = "(" + format-chapter-number(n) + ")"

#let part(title) = pagebreak(weak: true) + heading(numbering: none, supplement: [Part], title)

#let appendices(title, hide-parent: true, body) = {
  pagebreak(weak: true)
  in-appendix.update(true)
  counter(heading).update(0)
  set heading(numbering: "A.1")
  body
}

// Names the chapter that is current at the top of the page.
#let render-page-header(title) = context if here().page() > 1 {
  let has-started(it) = {
    let (page, y) = it.location().position()
    page < here().page() or (page == here().page() and y < 4cm)
  }
  let chapter = query(chapters).filter(it => has-started(it) and not is-part(it)).last()
  text(8.5pt, grey)[#title #h(1fr) #get-heading-number(chapter) #h(0.4em) #chapter.body]
}

// Moves `body` to the next page unless `height` is left below it, and keeps it with the next block.
#let reserve-space(height, body, ..options) = block(breakable: false, sticky: true, width: 100%, ..options, {
  body
  v(height)
}) + v(-height)

#let render-chapter-heading(it) = if is-part(it) {
  block(below: 0pt, sticky: true, width: 100%, fill: blue, inset: 7pt, format-label(it.body, fill: white))
} else if it.location().page() == 1 {
  block(above: 1.6em, below: 0.8em, format-label(it.body))
} else {
  for kind in ("quarto-float-fig", "quarto-float-tbl") { counter(figure.where(kind: kind)).update(0) }
  counter(math.equation).update(0)
  reserve-space(55mm, above: 28pt, below: 12pt, block(width: 100%, stroke: (bottom: 0.6pt + blue), inset: (bottom: 6pt), {
    set text(17pt, blue)
    if it.numbering != none { get-heading-number(it) + h(0.7em) }
    it.body
  }))
}

#let render-section-heading(it) = reserve-space(15mm, above: 17pt, below: 9pt, {
  set text(if it.level == 2 { 12.5pt } else { 11pt })
  if it.level == 2 and it.numbering != none { text(blue, get-heading-number(it)) + h(0.6em) }
  it.body
})

#let render-title-block(title, subtitle, byline, edition) = {
  set par(justify: false)
  block(below: 12pt, text(28pt, blue, weight: "bold", title))
  block(below: 14pt, text(15pt, subtitle))
  if byline.len() > 0 { block(below: 14pt, byline.join[ · ]) }
  if edition.simulated {
    block(width: 100%, inset: 7pt, stroke: 0.8pt + orange, fill: orange.lighten(92%), strong(edition.label))
  } else {
    block(width: 100%, inset: (y: 7pt), stroke: (y: hairline), text(9pt, grey, edition.label))
  }
}

#let handout(title: none, subtitle: none, byline: (), edition: none, body) = {
  // With no date, the same book is the same bytes.
  set document(title: [#title: #subtitle], date: none)
  set text(10.5pt, text-color, font: "Libertinus Serif", lang: "en")
  set par(justify: true, leading: 0.6em, spacing: 1.05em)
  // The text is equally wide on either paper, so that lines break alike and figures keep their size.
  let paper-width = if edition.paper == "a4" { 210mm } else { 8.5in }
  set page(
    paper: edition.paper,
    margin: (x: (paper-width - text-width) / 2, top: 20mm, bottom: 17mm),
    header: render-page-header(title),
    footer: context text(8.5pt, grey)[#edition.short-label #h(1fr) #counter(page).display()],
  )

  set heading(numbering: "1.1")
  show heading: set par(justify: false)
  show heading: it => if it.level == 1 { render-chapter-heading(it) } else { render-section-heading(it) }
  show link: set text(blue)
  // A link to the glossary keeps the color of the text.
  show link: it => if type(it.dest) == label and str(it.dest).starts-with("term-") {
    underline(stroke: (paint: grey.lighten(35%), thickness: 0.4pt, dash: "dotted"), offset: 1.8pt, text(text-color, it))
  } else { it }
  show ref: set text(blue)
  show math.equation: set text(font: "New Computer Modern Math")

  set list(marker: text(blue)[•], spacing: 0.7em)
  set enum(spacing: 0.7em)
  show terms.item: it => block(breakable: false, spacing: 1.05em, {
    set par(justify: false)
    grid(columns: (1.3in, 1fr), gutter: 1em, strong(it.term), it.description)
  })
  show raw: set text(font: "DejaVu Sans Mono")
  // A line of 88 characters fits. Only a long block may break across pages.
  show raw.where(block: true): set text(7.8pt)
  show raw.where(block: true): set par(justify: false, leading: 0.5em)
  show raw.where(block: true): set block(width: 100%, inset: 6pt, fill: luma(246))
  show raw.where(block: true): it => block(breakable: it.lines.len() > 15, fill: none, inset: 0pt, it)
  // As one block, the references cannot leave a few lines alone on the page before the answers.
  show <refs>: it => keep-together({
    set text(9pt)
    set par(justify: false, leading: 0.5em)
    set block(spacing: 0.7em)
    it
  })

  set figure(numbering: format-chapter-number, gap: 7pt)
  show figure: it => block(spacing: 14pt, it)
  // 4.7 inches, and less where the summary shrinks its type.
  show figure: set image(width: 32em)
  show figure.where(kind: "quarto-float-tbl"): set block(breakable: true)
  show figure.caption: it => block(breakable: false, sticky: it.position == top, align(left, {
    set text(9.5pt)
    text(blue, weight: "bold")[#it.supplement #context it.counter.display(it.numbering)]
    h(0.6em)
    it.body
  }))

  render-title-block(title, subtitle, byline, edition)
  body
}
