import sys

from magail.cli import main

sys.exit(main())
