"""This module runs the command line for `python -m pirlite`."""

import sys

from pirlite.cli.main import main

sys.exit(main())
