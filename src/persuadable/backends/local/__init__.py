"""The back ends for a transformers model on this machine."""
