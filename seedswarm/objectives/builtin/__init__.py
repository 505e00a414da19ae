"""The built-in objectives and their parts. A new one is one file here and one line in `loading.BUILT_IN`."""
