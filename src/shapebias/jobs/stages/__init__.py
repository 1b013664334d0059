"""These modules do the work of each kind of job that `study/stages/` declares."""
