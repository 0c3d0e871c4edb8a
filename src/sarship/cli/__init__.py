"""The `sarship` command: one file per subcommand, each of which only converts arguments."""
