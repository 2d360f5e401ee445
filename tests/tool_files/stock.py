"""The stock files need nothing made."""

COMMANDS = "nnet-conf tdnnf.xconfig\n"
