"""All that is known of what earlier releases stored. No other code knows that there were any.

| file | is called | and |
|---|---|---|
| `formats.py` | as a genesis or a `.seeds` file is parsed | gives it in today's format |
| `database.py` | as a `chain.db` is opened | rewrites its rows |
| `objectives.py`, `tables.py` | as a stored stage's objective is built | finds the digests that the stage has |
| `language_models.py` | by `objectives.py` | trains and tokenises as the stage did |
| `policies.py` | by `objectives.py` | acts and scales inputs as the stage did |
| `program_edits.py` | by `serve` | notices edits of a program that its stage has no digest of |
"""
