"""Records torch modules and functions as graphs."""
