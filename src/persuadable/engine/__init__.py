"""Loading a model and running it. The only package that knows transformers."""
