"""`disworld gateway`: brings a constructive simulation, or a file of tracks, into the exercise."""
