"""What a user does with many questions: `run`, `defend` and `compare`, with their gates and conclusions."""
