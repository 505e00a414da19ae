"""How well the search does."""
