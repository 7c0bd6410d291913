from plugbay.cli import command_line

command_line()
