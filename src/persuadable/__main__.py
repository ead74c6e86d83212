import sys

from persuadable.cli import main

sys.exit(main())
