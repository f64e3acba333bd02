"""Where a name is defined and used in a project's files, and renaming it.

`occurrences.py` answers an editor's questions. `column_rename.py` and `model_rename.py` turn the same places into
edits, and `proof.py` compares the project with and without them. Nothing here writes a file.
"""
