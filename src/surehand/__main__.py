import sys

from surehand.cli import main

sys.exit(main())
