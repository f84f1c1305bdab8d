"""`peerbeat render` and `peerbeat export`, from the data to the output directory."""

import json
import os
import posixpath
import re
import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from peerbeat import snapshots
from peerbeat.paths import DATA_VARIABLE, write_files
from peerbeat.rendering import cache, project, publish
from peerbeat.rendering.execute import ensure_pages, is_cacheable, prepare_project
from peerbeat.rendering.project import DRAFT, Book
from peerbeat.rendering.quarto import find_quarto, run_quarto
from peerbeat.terminal import print_stage
lazy from peerbeat.analysis.results import Study
lazy from peerbeat.analysis.study import run_study
lazy from peerbeat.dataset import Dataset
lazy from peerbeat.loading import load
lazy from peerbeat.report import downloads, notebook
lazy from peerbeat.report.export import write_export

# Tells the hook that `peerbeat render` will publish the draft.
CALLER_VARIABLE = "PEERBEAT_PUBLISHES"
# The target of a Markdown link, of a link definition or of an HTML attribute.
_LINK = re.compile(r"""(?:\]\(|\]:|\b(?:href|src)=)\s*(?:[<"']([^>"'#?\n]+)|([^\s)>#?]+))""")


def render_report(data_directory: Path | None, output: Path, profile: str | None = None) -> str:
    """Bring the website and the PDF in `output` up to date, and return a summary of the changes."""
    book, inputs = read_edition(data_directory, profile)
    project.check_formats(book)
    publish.check_output_directory(output, (inputs.directory, book.directory), publish.REPORT_FILES)
    variables = {"QUARTO_PROFILE": ",".join(book.profiles), CALLER_VARIABLE: "1"}
    if data_directory:
        variables[DATA_VARIABLE] = str(data_directory.absolute())
    if not is_self_contained(book):
        # An author's code may read any file, so Quarto runs in the book's own directory, with the hooks.
        if not book.has_custom_scripts:  # which may write the data
            cache.ensure_study(inputs)
        with FileLock(book.directory / "_freeze" / "render.lock"):
            with run_quarto("the book", book.directory, "--output-dir", DRAFT, **variables):
                print_stage("Executing the pages, and rendering the website and the PDF")
            summary = publish.publish_report(book.directory / DRAFT, output)
            inputs = cache.read_study_inputs(data_directory)  # as the hook checked them, after any script
            return summary + save_snapshot(book, inputs, output)
    key = cache.compute_key(inputs.key, book.sources, book.profiles, find_quarto()[1])
    if publish.is_up_to_date(output, key):
        publish.warn_of_faults(publish.read_results(output))
        return f"Nothing changed: the report in {output} is up to date." + save_snapshot(book, inputs, output)
    with cache.create_scratch_directory() as scratch:
        site = _render_copies(book, inputs, variables, scratch)
        return publish.publish_report(site, output, key) + save_snapshot(book, inputs, site)


def save_snapshot(book: Book, inputs: cache.StudyInputs, site: Path) -> str:
    """Store the report in `site` with its data. Return the text to append to the summary."""

    def get_dataset() -> Dataset:
        study = cache.load_study(cache.ensure_study(inputs))
        return Dataset(study.panel, study.settings, study.provenance)

    is_full_edition = (site / "handout.pdf").exists() and {"students", "part1"}.isdisjoint(book.profiles)
    line = snapshots.save_snapshot(inputs.directory, inputs.catalog, site, is_full_edition, get_dataset)
    return f"\n{line}" if line else ""


def export_study(data_directory: Path | None, output: Path, profile: str | None = None) -> None:
    book, inputs = read_edition(data_directory, profile)
    publish.check_output_directory(output, (inputs.directory, book.directory), ("sample.csv", "holdings.csv"))
    study = run_study(load(data_directory))
    with cache.create_scratch_directory() as scratch:
        (files := scratch / "export").mkdir()
        write_export(study, files)
        _write_notebook(study, book, files)
        publish.publish_files(files, output)
    publish.warn_of_faults(study.results)


def read_edition(data_directory: Path | None, profile: str | None) -> tuple[Book, cache.StudyInputs]:
    cache.prune_cache()
    inputs = cache.read_study_inputs(data_directory)
    return project.read_book(project.find_book(), profile, inputs.omitted_pages), inputs


def is_self_contained(book: Book) -> bool:
    """Whether the report depends only on `book.sources`, the profiles and the study."""
    local_settings = {name for name in book.sources if re.search(r"^_environment|\.local$", name)}
    return (
        not book.has_custom_scripts
        and local_settings <= {project.KERNEL_ENVIRONMENT}
        and book.config.get("profile") == {"group": [["generated"]]}
        and "../" not in str(book.config)
        and not _has_external_resources(book)
        and all(is_cacheable(book, page) for page in book.pages)
    )


def write_downloads(book: Book, inputs: cache.StudyInputs, site: Path) -> None:
    """Write the files that the pages link to and Quarto does not produce."""
    study = cache.load_study(entry := cache.ensure_study(inputs))
    shutil.copytree(entry / "downloads", site, dirs_exist_ok=True)
    downloads.write_smarket(site)
    _write_notebook(study, book, site)
    if "chapters/13-ranking.qmd" in book.pages:
        downloads.write_ranking_script(study, site)
    if study.provenance.is_simulator_output:  # any other data may be licensed
        data = cache.ensure_entry("data", inputs.key, lambda entry: downloads.write_data(study, entry))
        for path in set(data.iterdir()) - {data / cache.CHECKSUM_FILE}:
            shutil.copy(path, site)


def _write_notebook(study: Study, book: Book, directory: Path) -> None:
    text = notebook.build_notebook(study, book.pages, "students" in book.profiles)
    (directory / "workshop.ipynb").write_text(text, encoding="utf-8")


def _has_external_resources(book: Book) -> bool:
    """Whether a link or a setting names a file outside `book.sources`, which Quarto would copy."""
    patterns = re.findall(r"'/*([\w*][\w./*-]*)'", str(book.config).replace("**", "*"))
    paths = [path for pattern in patterns for path in book.directory.glob(pattern)]
    paths += [nested for path in paths if path.name != DRAFT for nested in path.rglob("*")]
    names = [path.relative_to(book.directory).as_posix() for path in paths]
    for page, text in book.pages.items():
        for link in _LINK.finditer(text):
            names.append(posixpath.join(posixpath.dirname(page), unquote(link[1] or link[2])).lstrip("/"))
    external = set(map(posixpath.normpath, names)) - {*book.sources, project.EDITION_CONFIG}
    return any((book.directory / name).is_file() for name in external)


def _render_copies(book: Book, inputs: cache.StudyInputs, variables: dict[str, str], scratch: Path) -> Path:
    """Render the website and the PDF concurrently, each in a private copy of the book with no hooks."""
    executed = ensure_pages(book, inputs)
    config = project.read_yaml(book.sources, "_quarto.yml")
    config["project"] |= {"pre-render": [], "post-render": []}
    files = book.sources | {"_quarto.yml": json.dumps(config, default=str).encode()}

    def render_copy(name: str, title: str) -> AbstractContextManager[None]:
        write_files(files, scratch / name)
        prepare_project(scratch / name, book, inputs, executed)
        return run_quarto(title, scratch / name, "--to", name, "--output-dir", DRAFT, **variables)

    # The website takes longest, so the PDF and then the downloads use the other core.
    with render_copy("html", "the website"):
        with render_copy("typst", "the PDF"):
            print_stage("Rendering the website and the PDF")
        print_stage("Writing the notebook and the downloads")
        write_downloads(book, inputs, scratch / "downloads" / DRAFT)
    # The downloads come last, since Quarto copies any file of the same name from the book's root.
    for part in ("html", "typst", "downloads"):
        shutil.copytree(scratch / part / DRAFT, scratch / DRAFT, copy_function=os.replace, dirs_exist_ok=True)
    publish.delete_unused_figures(scratch / DRAFT)
    return scratch / DRAFT
