"""How a run goes on under an edited run file or objective. `serve --amend`, `fork` and `restore` all take this path.

1. `changes.py` has the objective built afresh, and lists what differs from the current stage. `edits.py` puts
   the run file's differences into words. `remote_survey.py` has an anchor do the building, if need be.
2. `planning.py` decides what nodes must know. If they would make the same moves of the same objective, that is
   nothing, and only the search is tuned.
3. Otherwise `amendment_record.py` makes the record that begins a stage, and checks that earlier ones still replay.
4. `committing.py` signs and stores the plan. `fork.py` does that on a copy, under a new key.

Nodes then get the record as they do any step, and build the new stage's objective.
"""
