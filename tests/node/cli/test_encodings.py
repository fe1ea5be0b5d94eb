"""Output that goes to a file on Windows is in a code page, which lacks most characters."""

from support.commands import HEADLESS_ENV, run_disworld


def test_a_character_that_the_encoding_lacks_is_escaped():
    result = run_disworld(
        "demo", "--headless", "--offline", "--duration", 1, env=HEADLESS_ENV | {"PYTHONIOENCODING": "ascii"}
    )
    assert "0.0\\xb0" in result.stdout
