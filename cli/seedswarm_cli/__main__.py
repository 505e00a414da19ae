from seedswarm_cli.main import main

main()
