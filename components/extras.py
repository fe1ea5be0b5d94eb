"""The error for an optional dependency that is not installed."""

import json
import sys
from pathlib import Path
from urllib.parse import urlsplit


def build_missing_extra_error(feature: str, extra: str) -> ImportError:
    """Return the error that says that `feature` needs the optional dependencies `extra`, and how to install them."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    arguments = _find_install_arguments(extra)
    location = "" if arguments else "in a clone of disworld, "
    arguments = arguments or f'".[{extra}]"'
    return ImportError(f'{feature} needs the "{extra}" extra: {location}run {python} -m pip install {arguments}')


def _find_install_arguments(extra: str) -> str | None:
    """Return pip's arguments for `extra` from the source of this installation, or None if that is unknown or gone.

    disworld is not on PyPI, so its name alone is not a safe requirement. Installers record the source as in PEP 610.
    """
    # These two take tens of milliseconds to import, which every start would pay.
    from importlib import metadata
    from urllib.request import url2pathname

    try:
        record = metadata.distribution("disworld").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return None
    if not record:
        return None
    source = json.loads(record)
    url = source["url"]
    if "vcs_info" in source:
        return f'"disworld[{extra}] @ {source["vcs_info"]["vcs"]}+{url}@{source["vcs_info"]["commit_id"]}"'
    if not url.startswith("file:"):
        return f'"disworld[{extra}] @ {url}"'
    path = Path(url2pathname(urlsplit(url).path))
    if not path.exists():
        return None
    option = "--editable " if source.get("dir_info", {}).get("editable") else ""
    return f'{option}"{path}[{extra}]"'
