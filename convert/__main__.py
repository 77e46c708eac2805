import sys

from edge_runtime.cli.app import main

main(["convert", *sys.argv[1:]])
