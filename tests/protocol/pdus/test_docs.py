"""The manual's examples run, and the page of types is current."""

import doctest

from .type_page import PAGE_PATH, render_page


def test_the_page_of_types_is_current():
    assert PAGE_PATH.read_text(encoding="utf-8") == render_page(), "run: python -m tests.protocol.pdus.type_page"


def test_the_examples_of_the_manual():
    text = PAGE_PATH.with_name("pdus.md").read_text(encoding="utf-8").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {"__name__": "manual"}, "pdus.md", "docs/reference/pdus.md", 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert (failed, tried > 30) == (0, True)
