"""Sound: files, the loudspeaker and the microphone. pygame and sounddevice are imported only to open a device."""
