"""The probe `cues`, which tests whether a model relies on shape, texture, colour or background.

A *conflict* is an image with one class's shape and another class's texture. The image that supplies
the texture is its *donor*. The *judge* is a frozen pretrained network, which checks that each cue
alone tells the classes apart. It synthesises the textures with a second one, its *partner*.
"""
