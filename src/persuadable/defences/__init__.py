"""Filters on passages, and changes to a prompt or to attention."""
