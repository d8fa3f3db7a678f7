"""The conformance suite behind `tensorcompat check`. All of it is private."""
