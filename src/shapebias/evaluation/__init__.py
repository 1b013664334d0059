"""Tests of trained models on original and edited images, with confidence intervals."""
