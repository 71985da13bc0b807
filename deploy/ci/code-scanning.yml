# A GitHub workflow for a repository of manifests: shows winddown's findings in pull requests.
# Copy it to .github/workflows/, and set the repository variable WINDDOWN_GIT_URL to where you get winddown's source.
name: winddown
on:
  push:
    branches: [main]
  pull_request:
permissions:
  actions: read
  contents: read
  security-events: write
jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$WINDDOWN_GIT_URL" winddown
        env:
          WINDDOWN_GIT_URL: ${{ vars.WINDDOWN_GIT_URL }}
      # Exit code 1 means findings, which code scanning judges. Exit code 2 means no answer, and fails the job.
      - run: winddown check -f . -o sarif >"$RUNNER_TEMP/winddown.sarif" || [ $? = 1 ]
      - uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/winddown.sarif
          category: winddown
