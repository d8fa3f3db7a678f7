from support.command_fixtures import check, command, plant, spawn  # noqa: F401
