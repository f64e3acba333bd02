from sqlmill.cli import main

if __name__ == "__main__":  # the worker of `mcp` imports this again
    main()
