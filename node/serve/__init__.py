"""Live feeds of a node's world to other tools. Each feed is a system: `node.add(TacviewFeed("42674"))`."""

from .cot import CotFeed
from .feed import Feed
from .http import HttpFeed
from .tacview import TacviewFeed

__all__ = ["CotFeed", "Feed", "HttpFeed", "TacviewFeed"]
