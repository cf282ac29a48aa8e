"""The log folder's files: their names, and their bytes however they are stored."""
