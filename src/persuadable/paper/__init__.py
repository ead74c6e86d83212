"""The paper's experiments, and the values that it published."""
