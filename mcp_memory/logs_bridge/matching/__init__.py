"""Which records a call wants, and the bytes by which they are found without parsing."""
