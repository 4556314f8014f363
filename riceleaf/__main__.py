from riceleaf.cli import main

main()
