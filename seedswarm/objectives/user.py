"""The package of users' modules that cannot have their own names. importing/namespace.py says when that is."""

from seedswarm.objectives.importing import finders

__path__: list[str] = []
finders.install_finders()
