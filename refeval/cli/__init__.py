"""One thin module per command. The only code that prints or exits."""
