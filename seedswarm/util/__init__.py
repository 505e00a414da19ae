"""Small tools that know nothing of swarms: files, settings, units and processes."""
