"""What a change does to the data.

git, base          the project as it was at a commit
edits, impact      which nodes changed, and how far each change reaches
rendering, conditions, overrides    what goes into a node's SQL and its build
scratch, guard     where a review may write, and what keeps it there
plan, runs         what each side builds, and from which earlier rows
building           one side's build, with clock, data_files and hooks
diff, whole_rows, keys, profiles     two relations, compared in the database
unknowns, findings   what that shows, and what it leaves unknown; tested has the tests' results
reviewer           all of that in order, giving a `report.Report`
redaction          errors without rows' values
cells, diff_wording, wording    the report in words
terminal, markdown, html    those words, laid out
"""
