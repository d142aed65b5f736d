from nnrun import main

main()
