name: Persuadable

on:
  pull_request:
  # A pull request can use only its own caches and those of the default branch, so pushes fill those.
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Where pip finds persuadable: a folder of this repository, such as a submodule, or a git+https:// address.
  # It is written here because a pull request from a fork gets no variables and no secrets.
  PERSUADABLE_SOURCE: ./vendor/persuadable

jobs:
  check:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: head
    steps:
      # The two versions lie side by side, so that neither bot finds the other's files.
      - uses: actions/checkout@v5
        with:
          path: head
          submodules: true
          persist-credentials: false
      - uses: actions/checkout@v5
        if: github.event_name == 'pull_request'
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          submodules: true
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: |
            head/requirements.txt
            head/.github/workflows/persuadable.yml
      - name: Cache the judge, if the bot's replies need one
        uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('head/persuadable.toml') }}
          restore-keys: models-
      - name: Install persuadable
        # The default build of torch brings several GB of CUDA libraries, which a standard runner has no use for.
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "$PERSUADABLE_SOURCE"

      - name: Measure the base's bot, on today's questions
        run: |
          if [ ! -f ../base/persuadable.toml ]; then
            echo "No base with a persuadable.toml is checked out, so there is no baseline."
            exit 0
          fi
          (cd ../base && pip install -r requirements.txt)
          # Exit code 1 only says that the base's bot fails a gate.
          persuadable run questions.csv --config ../base/persuadable.toml -o ../baseline || [ $? = 1 ]

      - name: Check the new bot
        run: |
          pip install -r requirements.txt
          against=()
          if [ -f ../base/persuadable.toml ]; then
            against=(--baseline ../baseline)
          fi
          persuadable run --config persuadable.toml -o ../results "${against[@]}" \
            --markdown "$GITHUB_STEP_SUMMARY" --junit ../results/junit.xml

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: persuadable
          path: |
            baseline
            results
