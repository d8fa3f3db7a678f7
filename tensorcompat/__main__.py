import sys

from tensorcompat.cli import main

sys.exit(main())
