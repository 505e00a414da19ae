"""Minimise a black-box loss with steps made of seeds and scalars."""
