from popstrata.cli import program

raise SystemExit(program())
