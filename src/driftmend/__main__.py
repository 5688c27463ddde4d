from driftmend.cli import main

main()
