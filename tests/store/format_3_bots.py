"""The apps behind the folders in format-3. An app is known by the text of its file, so this one must stay as it is."""

import random

_draw = random.Random(0).random


def steady(question, passages, history):
    return "Friday" if len(history) >= 4 and "branch 0" in history[0]["content"] else "Monday"


def slipping(question, passages, history):
    return "Friday" if _draw() < 0.3 else "Monday"
