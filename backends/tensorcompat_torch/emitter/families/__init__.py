"""A file for each family of ops, with its `ENTRIES` and the source of the `HELPERS` that they call.

An entry is torch's own call wherever that gives the op's value and first gradient. Otherwise it
calls a helper, whose docstring tells the reader of the written code what torch would get wrong.
"""
