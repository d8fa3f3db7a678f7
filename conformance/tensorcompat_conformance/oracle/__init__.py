"""What a case should give, and whether a backend gave it."""
