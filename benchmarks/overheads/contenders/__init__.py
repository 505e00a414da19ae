"""The programs that `es-libraries` times, one for each library."""
