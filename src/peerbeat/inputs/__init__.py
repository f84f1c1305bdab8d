"""Read a data directory. The panel, the firm list and the prices share one flow.

`files` finds the files, `readers` yields their cells, `columns` selects and reshapes them, `parsing` types
them, and `tables` filters and combines them. `prices` and `panel` then build the annual panel.
"""
