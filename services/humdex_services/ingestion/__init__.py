"""The ingestion service, which extracts and stores the melodies of uploaded files."""
