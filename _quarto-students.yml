# No answers and no solution code, in the pages, the PDF or the notebook.
book:
  subtitle: Can accounting signals pick the stocks that beat their industry? Students' edition
