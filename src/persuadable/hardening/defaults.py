"""The defaults of `harden`. They stand apart so that `--help` can show them without importing the rest."""

EXAMPLES = 320
LEARNING_RATE = 5e-4
