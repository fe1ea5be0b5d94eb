"""The examples in the pages on captures run, and they list what `check` can find."""

import re

from disworld.components import Transport
from disworld.node import transports
from disworld.node.check.finding_types import FindingType
from support.captures import pack_eastward_state, write_capture
from support.prerequisites import ROOT


def read_pages(*names):
    return "".join((ROOT / "docs" / "reference" / name).read_text(encoding="utf-8") for name in names)


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    write_capture(tmp_path / "day1.pcapng", [(time, pack_eastward_state(1, time, force=2)) for time in range(0, 70, 5)])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transports, "open_transport", lambda settings, listening: Transport())
    for source in re.findall(
        r"^```python\n(.*?)^```", read_pages("captures.md", "export.md"), re.MULTILINE | re.DOTALL
    ):
        exec(source, {})
    printed = capsys.readouterr().out
    assert "'id': '1:2:1'" in printed and "0 errors, 0 warnings" in printed
    written_names = {"first-minute.pcapng", "friendly.csv", "part.pcapng", "all.pcapng"}
    assert {path.name for path in tmp_path.iterdir()} == {"day1.pcapng", *written_names}


def test_every_finding_type_is_documented():
    page = read_pages("check.md")
    assert [finding_type for finding_type in FindingType if f"| `{finding_type.name.lower()}` |" not in page] == []
