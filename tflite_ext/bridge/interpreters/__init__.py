"""The ways to get an interpreter that runs our ops, and our part of each one."""
