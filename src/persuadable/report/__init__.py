"""Terminal output, charts and the HTML page. Reads results and never needs a model."""
