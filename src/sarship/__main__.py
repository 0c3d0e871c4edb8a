"""Entry point for launchers that start modules: `accelerate launch -m sarship train ...`."""

from sarship.cli.main import main

main()
