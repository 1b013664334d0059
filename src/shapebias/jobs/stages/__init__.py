"""Each function here does the work of one stage that `study/stages/` declares."""
