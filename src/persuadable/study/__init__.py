"""What a user does with many questions: `run`, `defend` and `compare`."""
