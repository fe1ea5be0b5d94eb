"""Other loggers' files: a module for each format, whose parser yields the log's datagrams with their times."""
