"""The only code that knows the operating system: processes, files and the C compiler."""
