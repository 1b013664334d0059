from shapebias.cli import main

main()
