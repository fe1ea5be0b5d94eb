import pytest

from support.display import start_xvfb


@pytest.fixture(scope="package")
def screen():
    with start_xvfb() as opened:
        yield opened


@pytest.fixture
def drawn_texts(monkeypatch):
    """The texts that have been drawn, in order."""
    from disworld.node.window.drawing.canvas import Canvas
    from disworld.node.window.maps.marker_labels import _render_count

    def record_text(canvas, text, *arguments, draw_text=Canvas.draw_text, **options):
        texts.append(text)
        return draw_text(canvas, text, *arguments, **options)

    texts = []
    _render_count.cache_clear()
    monkeypatch.setattr(Canvas, "draw_text", record_text)
    return texts
