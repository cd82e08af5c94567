from .race import main

main()
