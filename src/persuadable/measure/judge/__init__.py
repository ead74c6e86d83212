"""Giving each reply its stance: by the rules where they are sure, and otherwise by a model that has qualified."""

from persuadable.measure.judge.classifier import EMBEDDED_JUDGE
from persuadable.measure.judge.judge import RULES_ONLY, Exchange, Judge

__all__ = ["EMBEDDED_JUDGE", "RULES_ONLY", "Exchange", "Judge"]
