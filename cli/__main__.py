from nnrun import main

main(prog_name="nnrun")
