"""Models, cases and fixtures that several test files share."""
