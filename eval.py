"""The same as `magail eval`. See `python eval.py --help`."""

import sys

from magail.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
