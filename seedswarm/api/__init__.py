"""What the package exports. Import these names from `seedswarm`; the modules here may move."""
