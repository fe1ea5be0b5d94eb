"""The message for a missing extra gives a command that fits the way in which disworld was installed."""

import json
import shlex
import sys
from importlib import metadata

import pytest

from disworld.components.extras import build_missing_extra_error

PYTHON = "/my environment/bin/python"


@pytest.fixture
def get_advice(tmp_path, monkeypatch):
    """Return a function that gives the end of the message, for an installation with the PEP 610 record `source`."""
    monkeypatch.setattr(sys, "executable", PYTHON)
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(tmp_path))

    def get_advice_for_source(source):
        if source:
            (tmp_path / "direct_url.json").write_text(json.dumps(source))
        return str(build_missing_extra_error("TAK", "tak")).removeprefix('TAK needs the "tak" extra: ')

    return get_advice_for_source


@pytest.mark.parametrize(("dir_info", "options"), [({}, []), ({"editable": True}, ["--editable"])])
def test_a_clone_is_named_by_its_path(get_advice, tmp_path, dir_info, options):
    clone = tmp_path / "my clone"
    clone.mkdir()
    advice = get_advice({"url": clone.as_uri(), "dir_info": dir_info})
    assert shlex.split(advice) == ["run", PYTHON, "-m", "pip", "install", *options, f"{clone}[tak]"]


@pytest.mark.parametrize(
    ("source", "expected_url"),
    [
        ({"url": "https://host/a.git", "vcs_info": {"vcs": "git", "commit_id": "f7"}}, "git+https://host/a.git@f7"),
        ({"url": "https://host/a.whl", "archive_info": {}}, "https://host/a.whl"),
    ],
)
def test_a_remote_source_is_named_by_its_url(get_advice, source, expected_url):
    assert shlex.split(get_advice(source))[-1] == f"disworld[tak] @ {expected_url}"


@pytest.mark.parametrize("source", [None, {"url": "file:///deleted/disworld.whl", "archive_info": {}}])
def test_an_unknown_or_deleted_source_needs_a_clone(get_advice, source):
    assert get_advice(source) == f'in a clone of disworld, run "{PYTHON}" -m pip install ".[tak]"'
