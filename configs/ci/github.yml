# Copy this to .github/workflows/audit.yml, and nightly.toml to the top of the repository.
# The variable AUDITOR_STORE is the URL of the store, and AUDITOR_PACKAGE what pip installs auditor from.
# The nightly runner has a device, pypto and pytest. A pull request installs those two from requirements.txt.
name: Audit

on:
  schedule:
    - cron: "0 18 * * *"
  pull_request:

permissions:
  actions: read
  contents: read
  security-events: write

env:
  AUDITOR_STORE: ${{ vars.AUDITOR_STORE }}
  AUDITOR_PACKAGE: ${{ vars.AUDITOR_PACKAGE }}

jobs:
  nightly:
    if: github.event_name == 'schedule'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/auditor"
          "$RUNNER_TEMP/auditor/bin/pip" install "$AUDITOR_PACKAGE"
      - name: Audit
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AUDITOR_WRITE_KEY }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AUDITOR_WRITE_SECRET }}
        run: |
          "$RUNNER_TEMP/auditor/bin/auditor" run --out "$AUDITOR_STORE" --config nightly.toml \
            --label "branch=$GITHUB_REF_NAME" --markdown "$GITHUB_STEP_SUMMARY" --sarif audit.sarif -- pytest tests/
      - if: ${{ !cancelled() && hashFiles('audit.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: audit.sarif
          category: auditor

  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/auditor"
          "$RUNNER_TEMP/auditor/bin/pip" install "$AUDITOR_PACKAGE"
          python3 -m venv "$RUNNER_TEMP/tests"
          "$RUNNER_TEMP/tests/bin/pip" install -r requirements.txt
          echo "$RUNNER_TEMP/tests/bin" >> "$GITHUB_PATH"
      - name: Audit
        # The change's own code runs here, so this key must only be able to read. Forks get no secrets.
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AUDITOR_READ_KEY }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AUDITOR_READ_SECRET }}
        run: |
          "$RUNNER_TEMP/auditor/bin/auditor" run --no-device --against "$AUDITOR_STORE" --config nightly.toml \
            --label "branch=$GITHUB_BASE_REF" --markdown "$GITHUB_STEP_SUMMARY" --sarif audit.sarif -- pytest tests/
      # It has only what the change adds. In the nightly's category, GitHub would call the other alerts fixed.
      - if: ${{ !cancelled() && hashFiles('audit.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: audit.sarif
          category: auditor-change
