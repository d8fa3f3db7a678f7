"""The shapes that follow from symbolic sizes."""
