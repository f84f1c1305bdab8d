# The chapters stop after this many parts. The appendices stay.
parts: 1
