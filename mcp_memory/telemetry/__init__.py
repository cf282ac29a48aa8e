"""What the server did and how long it took, kept in its own store and with no user's text."""
