"""Going through the files newest first, in blocks of whole records."""
