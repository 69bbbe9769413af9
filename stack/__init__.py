"""Installs and starts the real systems that ingest is tested and measured against."""
