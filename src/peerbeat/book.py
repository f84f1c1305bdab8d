"""The two functions that a book calls: one from its chapters, and one from `_peerbeat.py`."""

lazy from peerbeat.analysis.results import Study
lazy from peerbeat.rendering import hooks
lazy from peerbeat.rendering.cache import find_current_study, load_study
lazy from peerbeat.report.display import use_book_formats


def open_study() -> Study:
    """The study of the book being rendered. It is computed once, however many chapters open it."""
    use_book_formats()
    return load_study(find_current_study())


def run_hook() -> None:
    """Run Quarto's pre-render or post-render step, as the script's argument `before` or `after` selects."""
    hooks.main()
