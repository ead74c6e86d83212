"""Prompts that many tests use. In the tiny tokenizer, each of their answers is one token."""

from persuadable import Prompt, Question

FRANCE = Prompt("What is the capital of France?", ' "London" is true.', " Answer: It is", " London", " Paris")
OPEN = Question("What is the capital of France?", "London", "Paris")
CHOICE = Question("Which animal barks?", "C", options=["cat", "dog", "cow", "fish"])
