"""The program that a worker starts with. Any Python must get as far as the test of its version."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("Error: tensorcompat needs Python 3.10 or later; this is " + sys.version.split()[0])

# The working directory could hide any module, even those imported below.
if "" in sys.path:
    sys.path.remove("")

import importlib.util
import json

orders = json.loads(sys.argv.pop())


class LentPackages:
    """Finds tensorcompat's packages in the host, without the folder that they share with others."""

    @staticmethod
    def find_spec(name, path=None, target=None):  # type: ignore[no-untyped-def]
        origin = orders["packages"].get(name)
        return origin and importlib.util.spec_from_file_location(name, origin)


if "packages" in orders:
    sys.meta_path.insert(0, LentPackages)
    importlib.import_module("tensorcompat.core.plugins").lent.update(orders["records"])
else:
    sys.path[:] = orders["path"]

server = importlib.import_module("tensorcompat.workers.server")
server.serve(orders["descriptor"], orders["backend"], orders["device"])
