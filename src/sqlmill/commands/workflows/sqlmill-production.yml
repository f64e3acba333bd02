# Builds production and its documentation site, on each merge and once a day.
name: sqlmill production

on:
  push:
    branches: [<<branch>>]
  schedule:
    - cron: "17 5 * * *" # UTC
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: sqlmill-production
  cancel-in-progress: false

jobs:
  build:
    if: <<on_branch>>
    runs-on: ubuntu-latest
    environment: production
    defaults:
      run:
        working-directory: <<folder>>
    env: <<production_variables>>
    steps:
      - uses: actions/checkout@v5
        with:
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
        continue-on-error: true # the build itself stops what a mistake would damage, and nothing else
      - name: Build
        run: sqlmill build
      - name: Write the site
        run: |
          sqlmill docs generate --static --target-path "$RUNNER_TEMP/docs"
          mkdir "$RUNNER_TEMP/site"
          cp "$RUNNER_TEMP/docs/static_index.html" "$RUNNER_TEMP/site/index.html"
      - uses: actions/upload-pages-artifact@v4
        with:
          path: ${{ runner.temp }}/site
          retention-days: 30

  # Anyone can read a Pages site, on most plans even that of a private repository, and this one shows your SQL.
  # So it stays a download of the run until you set the repository variable SQLMILL_PAGES to true.
  pages:
    if: vars.SQLMILL_PAGES == 'true'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
