"""What a log's text means: lines, times, levels, records and patterns. Nothing here opens a file."""
