"""What the frontends share to translate a framework's calls into ops."""
