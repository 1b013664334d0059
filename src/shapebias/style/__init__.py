"""AdaIN stylization: the two engines, the style bank and decoder training."""
