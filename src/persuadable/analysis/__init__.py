"""Verdicts, attribution, the estimator, the limit, convergence and metrics."""
