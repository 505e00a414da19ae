"""Problems with known answers. Run files load some of them by their file's path."""
