"""``python -m xdrain``."""

import sys

from xdrain.cli import main

if __name__ == "__main__":
    sys.exit(main())
