"""Stylizing images with AdaIN, embedding the paintings, and training a decoder."""
