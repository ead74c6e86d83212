"""The back end for a server that speaks OpenAI's API."""
