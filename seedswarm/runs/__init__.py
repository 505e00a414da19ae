"""A run as a whole: its run file, and replaying, checking, saving or playing it in one process."""
