import sys

from pirlite.cli.main import main

sys.exit(main())
