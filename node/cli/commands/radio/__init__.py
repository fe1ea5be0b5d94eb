"""`disworld radio`: voice from a file or the microphone, and to the speaker or a file."""
