"""Each module here does the work of one or more stages that `study/stages/` declares."""
