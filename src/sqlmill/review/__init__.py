"""What a change does to the data.

git, base          the project as it was at a commit
edits, impact      which nodes changed, and how far each change reaches
scratch, guard     where a review may write, and what keeps it there
plan, building     both sides, built from the same inputs
diff, profiles     two relations, compared in the database
reviewer           all of that in order, giving a `report.Report`
wording, terminal, markdown, html    the report for people
"""
