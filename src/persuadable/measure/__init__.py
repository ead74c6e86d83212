"""From questions to curves, on any back end: which N, which answers, the stances, and the verdict."""
