"""This package defines a study's config, registries, specs, paths and records, without torch."""
