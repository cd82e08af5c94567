from .race_command import main

main()
