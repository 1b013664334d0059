"""These modules render HTML pages that describe a study, a dataset or a model's shape bias."""
