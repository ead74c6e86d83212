"""The folder of a run: its keys, its files, reading and export."""
