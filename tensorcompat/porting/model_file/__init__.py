"""The file that `model.save` writes. docs/model-files.md describes the format."""
