"""Races ingest against its peers on the same input. See docs/development.md."""
