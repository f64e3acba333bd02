# Checks a pull request's YAML and SQL, and comments with what it does to the data.
name: sqlmill pull request

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: sqlmill-${{ github.ref }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: <<folder>>
    env: <<ci_variables>>
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the review reads the base branch
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install sqlmill
        run: python -m pip install "$REQUIREMENT"
        working-directory: .
        env:
          REQUIREMENT: <<requirement>>
      - name: Install packages
        run: sqlmill deps
      - name: Check
        run: sqlmill check
      - name: Review
        run: sqlmill review --base "$BASE" --output markdown --fail-on tests > "$RUNNER_TEMP/review.md"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
      - name: Comment
        if: ${{ !cancelled() }}
        run: |
          [ -s "$RUNNER_TEMP/review.md" ] || exit 0
          cat "$RUNNER_TEMP/review.md" >> "$GITHUB_STEP_SUMMARY"
          [ "$FROM_FORK" = false ] || exit 0 # a fork's token cannot comment
          head -c 65000 "$RUNNER_TEMP/review.md" > "$RUNNER_TEMP/comment.md" # the most that a comment holds
          gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/comment.md"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          FROM_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
