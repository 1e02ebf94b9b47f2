from featstore.cli import program

raise SystemExit(program())
