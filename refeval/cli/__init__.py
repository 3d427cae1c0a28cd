"""The command line: flags in, text and an exit status out. The only code that prints or exits."""
