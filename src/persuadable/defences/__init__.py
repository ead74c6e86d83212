"""Comparing defences against repetition on the same questions."""
