"""Builds the manual as a site in build/manual/site.

The pages link to files outside docs/, which a site generator cannot follow. So the pages are staged first, and each
linked file or directory becomes a page under source/. The packages are staged too, under their installed names.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
ROOT = SCRIPT_DIRECTORY.parents[1]
BUILD_DIRECTORY = ROOT / "build" / "manual"
CODE_OR_LINK = re.compile(r"^```.*?^```|`[^`\n]*`|\]\((?!\w+:)(?P<target>[^)#\s]+)", re.MULTILINE | re.DOTALL)
IMAGE_SUFFIXES = {".png", ".svg", ".gif", ".jpg"}
EXCLUDED_FROM_SEARCH = "---\nsearch:\n  exclude: true\n---\n\n"


class PageStager:
    """Copies the pages of `root`/docs to `output_directory`, with every file that they link to."""

    def __init__(self, root: Path, output_directory: Path) -> None:
        self._root = root
        self._docs_directory = root / "docs"
        self._output_directory = output_directory
        self._staged_paths: dict[Path, Path] = {}

    def stage_pages(self) -> None:
        """Stage every page. Raises FileNotFoundError if the target of a link is missing."""
        for path in sorted(self._docs_directory.rglob("*.md")):
            self._stage_file(path)

    def _stage_file(self, path: Path) -> Path:
        """Stage the file or directory `path` unless that has been done, and return its staged path."""
        if path in self._staged_paths:
            return self._staged_paths[path]
        staged_path = self._get_staged_path(path)
        self._staged_paths[path] = staged_path
        staged_path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in IMAGE_SUFFIXES:
            shutil.copyfile(path, staged_path)
        else:
            staged_path.write_text(self._render_page(path), encoding="utf-8")
        return staged_path

    def _get_staged_path(self, path: Path) -> Path:
        if path.is_relative_to(self._docs_directory):
            staged_path = self._output_directory / path.relative_to(self._docs_directory)
        else:
            # A site omits names that start with a dot.
            parts = (part.lstrip(".") for part in path.relative_to(self._root).parts)
            staged_path = self._output_directory.joinpath("source", *parts)
        if path.suffix == ".md" or path.suffix in IMAGE_SUFFIXES:
            return staged_path
        return staged_path.with_name(f"{staged_path.name}.md")

    def _render_page(self, path: Path) -> str:
        if path.suffix == ".md":
            return self._rewrite_links(path.read_text(encoding="utf-8"), path, path.parent)
        title = f"# `{path.relative_to(self._root).as_posix()}`\n\n"
        if path.is_dir():
            names = sorted(child.name for child in path.iterdir() if child.name != "__pycache__")
            listing = "".join(f"- [`{name}`]({name})\n" for name in names)
            return EXCLUDED_FROM_SEARCH + title + self._rewrite_links(listing, path, path)
        source = path.read_text(encoding="utf-8")
        return f"{EXCLUDED_FROM_SEARCH}{title}`````{path.suffix.lstrip('.')}\n{source}\n`````\n"

    def _rewrite_links(self, text: str, page: Path, base_directory: Path) -> str:
        """Return the `text` of `page`, with each link that is relative to `base_directory` pointed at a staged file."""

        def rewrite_link(match: re.Match[str]) -> str:
            if match["target"] is None:
                return match[0]
            target = (base_directory / match["target"]).resolve()
            if not target.exists():
                raise FileNotFoundError(f"{page}: the link target {match['target']} does not exist")
            relative_path = os.path.relpath(self._stage_file(target), self._staged_paths[page].parent)
            return f"]({Path(relative_path).as_posix()}"

        return CODE_OR_LINK.sub(rewrite_link, text)


def stage_packages(output_directory: Path) -> None:
    """Copy each package to the path of its installed name, where mkdocstrings reads its docstrings."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for package, directory in project["tool"]["setuptools"]["package-dir"].items():
        destination = output_directory.joinpath(*package.split("."))
        shutil.copytree(ROOT / directory, destination, ignore=shutil.ignore_patterns("__pycache__"))


def main() -> None:
    """Build the site, and exit with status 1 on any warning."""
    shutil.rmtree(BUILD_DIRECTORY, ignore_errors=True)
    try:
        PageStager(ROOT, BUILD_DIRECTORY / "docs").stage_pages()
    except FileNotFoundError as error:
        sys.exit(str(error))
    stage_packages(BUILD_DIRECTORY / "packages")
    shutil.copy(ROOT / "mkdocs.yml", BUILD_DIRECTORY)
    shutil.copy(SCRIPT_DIRECTORY / "struct_signatures.py", BUILD_DIRECTORY)
    shutil.copy(SCRIPT_DIRECTORY / "iframe-worker.js", BUILD_DIRECTORY / "docs")
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    result = subprocess.run(command, cwd=BUILD_DIRECTORY, stderr=subprocess.PIPE, encoding="utf-8", errors="replace")
    sys.stderr.write(result.stderr)
    if result.returncode:
        sys.exit(1)
    if re.search(r"^griffe: ", result.stderr, re.MULTILINE):  # --strict does not cover the docstring parser
        sys.exit("The docstrings named above do not match their code.")
    print(f"Open {(BUILD_DIRECTORY / 'site' / 'index.html').as_uri()}")


if __name__ == "__main__":
    main()
