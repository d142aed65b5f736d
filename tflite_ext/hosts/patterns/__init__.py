"""The patterns of the table of faults, by the family of builtins that they look at."""
