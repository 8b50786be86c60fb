"""The crawl benchmark. Its --help says what it does."""
