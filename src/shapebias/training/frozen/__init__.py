"""Linear heads on the stored features of frozen backbones, and teachers made from them."""
