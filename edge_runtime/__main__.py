from edge_runtime.cli.app import main

main()
