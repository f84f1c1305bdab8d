book:
  favicon: theme/web/favicon.svg
  page-navigation: true
  search:
    location: sidebar
    type: textbox

format:
  html:
    theme: [default, theme/web/variables.scss]
    css:
      - theme/web/page.css
      - theme/web/blocks.css
      - theme/web/results.css
      - theme/web/explorables.css
      - theme/web/ranking.css
      - theme/web/print.css
    resources: [/theme/web/fonts/LICENSE.txt, /theme/web/minisearch/]
    filters:
      - at: pre-ast
        path: theme/filters/web.lua
      - at: post-render
        path: theme/filters/formulas.lua
    grid:
      sidebar-width: 270px
      body-width: 790px
      margin-width: 220px
    toc-title: On this page
    toc-depth: 2
    number-depth: 2
    # The browser renders MathML itself, so formulas need no script.
    html-math-method: mathml
    # Tables are already final HTML; parsing them again only costs time.
    html-table-processing: none
    syntax-highlighting: a11y
    code-copy: true
    code-fold: true
    # Quarto's previews stay open after the keyboard has left them.
    crossrefs-hover: false
    citations-hover: false
    footnotes-hover: false
  typst:
    template: theme/print/handout.typ
    template-partials:
      - theme/print/layout.typ
      - theme/print/blocks.typ
      - theme/print/tables.typ
    filters:
      - at: pre-ast
        path: theme/filters/print.lua
    # Pandoc formats the references, so that they read as on the web and can precede the answers.
    citeproc: true
    link-citations: true
    syntax-highlighting: idiomatic
    # filters/typst.lua writes the tables.
    html-table-processing: none
    # The icons need a font that Typst does not have.
    callout-icon: false
