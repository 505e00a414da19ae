"""What commands print: the log, live progress and summaries."""
