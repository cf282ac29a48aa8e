"""The three answers: a page of records, a search and the list of sources."""
