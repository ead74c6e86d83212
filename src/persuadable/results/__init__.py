"""What a measurement gives back: plain data, which needs no model to read."""
