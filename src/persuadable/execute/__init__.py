"""Running many questions: planning probes, the store, shards, Ray, and reading results back without a model."""
