// The handout's Pandoc template. Pandoc reads a dollar sign in these files as its own.

// Quarto's own definitions, which callouts, rules and subfigures need.
$numbering.typ()$

$definitions.typ()$

#let blue = rgb("#0b5394")
#let orange = rgb("#d9730d")
#let grey = rgb("#565d69")
#let text-color = rgb("#1f2933")
#let text-width = 6.3in
#let hairline = 0.4pt + rgb("#c9ced6")

// Splits `body` across pages only if it is taller than a page.
#let keep-together(body, width: text-width) = context {
  block(width: width, breakable: measure(body, width: width).height > 21cm, body)
}

$for(header-includes)$
$header-includes$
$endfor$

$layout.typ()$

$blocks.typ()$

$tables.typ()$

#show: handout.with(
  title: [$title$],
  subtitle: [$subtitle$],
  byline: ($for(by-author)$[$it.name.literal$], $endfor$$if(date)$[$date$],$endif$),
  edition: $edition$,
)

$body$

#render-answers()
