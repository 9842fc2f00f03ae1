"""The search index: melody lines as flat arrays, the structures that search them, and their files."""
