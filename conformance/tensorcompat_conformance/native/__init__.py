"""`--native`: the frameworks' own ops, run from source text that needs only the framework."""
