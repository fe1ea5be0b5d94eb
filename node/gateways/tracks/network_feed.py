"""A live feed from a receiver on the network."""

import threading

from ....components import Frame
from ....systems.gateways.tracks import TrackReports
from .decoding import FormatOptions
from .formats import detect_line_format
from .line_feed import LineFeed
from .line_formats.decoder import describe_unknown_line
from .network_lines import FeedUrl, TcpLineReader, UdpLineReader


class NetworkFeed(LineFeed):
    """A feed of a line format or JSON Lines from `url`. No input ends it, so call `close`.

    A UDP line needs no terminator, and may span datagrams. When 200,000 rows are waiting, a TCP sender is blocked, and
    on Linux lost UDP datagrams are counted as `feed_overrun`.

    Raises:
        OSError: if a UDP address cannot be bound. `interface` is the address on which a multicast group is joined.
    """

    def __init__(self, url: FeedUrl, options: FormatOptions, interface: str | None = None) -> None:
        self._reader_stop_event = threading.Event()
        self._drop_count = 0
        self._reader: TcpLineReader | UdpLineReader
        if url.scheme == "tcp":
            self._reader = TcpLineReader(url, self._reader_stop_event)
        else:
            self._reader = UdpLineReader(url, self._reader_stop_event, interface)
        super().__init__(str(url), self._reader, options)

    def close(self) -> None:
        """Stop the reader's thread, which closes the socket."""
        self._reader_stop_event.set()
        super().close()

    def poll_reports(self, frame: Frame) -> TrackReports | None:
        """Also count the datagrams that the kernel has dropped."""
        if isinstance(self._reader, UdpLineReader):
            new_count = self._reader.get_drop_count() - self._drop_count
            if new_count > 0:
                frame.stats.count_rejected(
                    "feed_overrun", f"{self.name}: datagrams arrive too fast to be read", new_count
                )
                self._drop_count += new_count
        return super().poll_reports(frame)

    def require_reports(self) -> None:
        """Also raise `OSError` if no TCP connection was ever made."""
        if isinstance(self._reader, TcpLineReader) and self._reader.connection_error:
            raise OSError(f"cannot connect to {self.name}: {self._reader.connection_error}")
        super().require_reports()

    def _decode_lines(self, lines: list[str]) -> TrackReports | None:
        """Reject the lines before the first message, however many, since a stream has no header to wait for."""
        for index, line in enumerate(lines):
            if self.format or self._table_decoder.headers or detect_line_format([line]) or line.startswith('{"'):
                return super()._decode_lines(lines[index:])
            self._line_count += 1
            if line.strip():
                self._on_row_error(self._line_count, describe_unknown_line(line))
        return None
