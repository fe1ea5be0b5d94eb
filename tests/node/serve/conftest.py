from contextlib import ExitStack, closing

import pytest

from support.feeds import FeedHarness


@pytest.fixture
def auto_close():
    """Return a function that returns its argument, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda resource: stack.enter_context(closing(resource))


@pytest.fixture
def start_feed(auto_close):
    """Return a function that adds a feed to a node, and runs the first frame with some datagrams."""

    def start_feed(feed, *datagrams, **settings):
        harness = FeedHarness(feed, **settings)
        auto_close(harness.node)
        harness.step(0, *datagrams)
        return harness

    return start_feed
