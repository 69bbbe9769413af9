urn: extension:ingest:none
