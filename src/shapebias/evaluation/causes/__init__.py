"""The experiment that tests why a model fails on images from another site."""
