"""Question files, the seven benchmarks and distractors. Needs a model only to make a missing label."""
