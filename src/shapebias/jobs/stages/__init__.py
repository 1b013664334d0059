"""The work of each stage that `study/stages/` declares."""
