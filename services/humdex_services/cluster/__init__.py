"""Multi-host deployment without a shared disk. Imported only when HUMDEX_CATALOGUE_URL is set."""
