"""These modules stylize images with AdaIN, embed the paintings, and train a decoder."""
