"""What a study is: config, identities, grid and paths. Never imports torch."""
