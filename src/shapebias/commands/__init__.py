"""The subcommands of `shapebias`. Each imports its heavy libraries only when it runs."""
