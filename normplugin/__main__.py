from normplugin.cli import main

main()
