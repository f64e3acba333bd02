from sqlmill.cli import main

main()
