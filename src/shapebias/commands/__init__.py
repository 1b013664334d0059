"""The subcommands of `shapebias`. Each imports heavy libraries only when it runs."""
