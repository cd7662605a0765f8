from warpsmith.cli.app import main

main()
