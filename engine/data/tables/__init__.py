"""The parts of a table that lists files: its headings, its cells, and what they name."""
