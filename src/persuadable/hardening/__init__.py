"""Training an adapter that resists persuasion, and checking it."""
