"""Questions, templates, and their tokens as a trunk and branches. No tensors."""
