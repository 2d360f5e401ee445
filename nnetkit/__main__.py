from nnetkit.cli.main import main

main()
