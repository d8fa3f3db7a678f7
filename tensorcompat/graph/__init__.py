"""Recording what ops do, and differentiating the record."""
